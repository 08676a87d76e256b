#include "text/chat/syntax.h"

#include <array>

namespace puna {
namespace {

using Arguments = CallSyntax::Arguments;

constexpr std::array kReasoningParts = {&ReasoningSyntax::opens, &ReasoningSyntax::closes,
                                        &ReasoningSyntax::between, &ReasoningSyntax::text_opens,
                                        &ReasoningSyntax::aside_opens};
constexpr std::array kCallParts = {&CallSyntax::trigger,          &CallSyntax::opens,
                                   &CallSyntax::next_opens,       &CallSyntax::name_closes,
                                   &CallSyntax::closes,           &CallSyntax::last_closes,
                                   &CallSyntax::key_opens,        &CallSyntax::key_closes,
                                   &CallSyntax::other_key_closes, &CallSyntax::value_closes};

template <class Syntax, class Parts>
void bind_all(Syntax& syntax, const Parts& parts, const Tokenizer& tokenizer) {
  for (const auto part : parts) {
    for (Delimiter& delimiter : syntax.*part) delimiter.bind_controls(tokenizer);
  }
}

template <class Syntax, class Parts>
std::vector<Token> all_controls(const Syntax& syntax, const Parts& parts) {
  std::vector<Token> all;
  for (const auto part : parts) {
    for (const Delimiter& delimiter : syntax.*part) {
      all.insert(all.end(), delimiter.controls().begin(), delimiter.controls().end());
    }
  }
  return all;
}

CallSyntax deepseek(std::string_view name, const std::string& open, const char* name_close,
                    const char* close) {
  return {.name = name,
          .trigger = {"<｜tool▁calls▁begin｜>"},
          .opens = {" <｜tool▁calls▁begin｜>" + open},
          .next_opens = {open},
          .name_closes = {name_close},
          .closes = {close},
          .last_closes = {" <｜tool▁calls▁end｜>"}};
}

CallSyntax deepseek_markup(const std::string& section) {
  const std::string open = R"( <｜DSML｜invoke name=")";
  return {.name = "DeepSeek DSML",
          .trigger = {"<｜DSML｜" + section + ">"},
          .opens = {" <｜DSML｜" + section + ">" + open},
          .next_opens = {open},
          .name_closes = {R"(">)"},
          .closes = {" </｜DSML｜invoke>"},
          .last_closes = {" </｜DSML｜" + section + ">"},
          .arguments = Arguments::tagged,
          .key_opens = {R"( <｜DSML｜parameter name=")"},
          .key_closes = {R"(" string="true">)"},
          .other_key_closes = {R"(" string="false">)"},
          .value_closes = {"</｜DSML｜parameter>"}};
}

}  // namespace

void ReasoningSyntax::bind_controls(const Tokenizer& tokenizer) {
  bind_all(*this, kReasoningParts, tokenizer);
}
std::vector<Token> ReasoningSyntax::controls() const {
  return all_controls(*this, kReasoningParts);
}
void CallSyntax::bind_controls(const Tokenizer& tokenizer) {
  bind_all(*this, kCallParts, tokenizer);
}
std::vector<Token> CallSyntax::controls() const { return all_controls(*this, kCallParts); }

// The delimiters here and below are those that each maker's chat template writes.
std::span<const ReasoningSyntax> reasoning_syntaxes() {
  static const ReasoningSyntax kAll[] = {
      {{" <think>"}, {" </think>"}},
      {{" [THINK]"}, {" [/THINK]"}},
      {{" <|channel>thought"}, {" <channel|>"}},
      {.opens = {"<|channel|>analysis<|message|>"},
       .closes = {"<|end|>"},
       .between = {"<|start|>assistant"},
       .text_opens = {"<|channel|>final<|message|>",
                      "<|channel|>final <|constrain|>json<|message|>"},
       .aside_opens = {"<|channel|>commentary<|message|>"}},
  };
  return kAll;
}

std::span<const CallSyntax> call_syntaxes() {
  static const CallSyntax kAll[] = {
      {.name = "Hermes",
       .trigger = {"<tool_call>"},
       .opens = {R"( <tool_call> { "name" : ")"},
       .next_opens = {R"( <tool_call> { "name" : ")"},
       .name_closes = {R"(" , "arguments" :)"},
       .closes = {" } </tool_call>"}},
      {.name = "Qwen XML",
       .trigger = {"<tool_call>"},
       .opens = {" <tool_call> <function="},
       .next_opens = {" <tool_call> <function="},
       .name_closes = {">"},
       .closes = {" </function> </tool_call>"},
       .arguments = Arguments::tagged,
       .key_opens = {" <parameter="},
       .key_closes = {">\n"},
       .value_closes = {"</parameter>"},
       .pads_values = true},
      {.name = "GLM",
       .trigger = {"<tool_call>"},
       .opens = {" <tool_call>"},
       .next_opens = {" <tool_call>"},
       .closes = {" </tool_call>"},
       .arguments = Arguments::tagged,
       .key_opens = {" <arg_key>"},
       .key_closes = {"</arg_key> <arg_value>"},
       .value_closes = {"</arg_value>"}},
      {.name = "Mistral",
       .trigger = {"[TOOL_CALLS]"},
       .opens = {" [TOOL_CALLS]"},
       .next_opens = {"[TOOL_CALLS]"},
       .name_closes = {"[ARGS]", "[CALL_ID]#[ARGS]"}},
      {.name = "Mistral Nemo",
       .trigger = {"[TOOL_CALLS]"},
       .opens = {R"( [TOOL_CALLS] [ { "name" : ")"},
       .next_opens = {R"( , { "name" : ")"},
       .name_closes = {R"(" , "arguments" :)"},
       .closes = {" }", R"( , "id" : "#" })"},
       .last_closes = {" ]"}},
      {.name = "Gemma",
       .trigger = {"<|tool_call>"},
       .opens = {" <|tool_call>call:"},
       .next_opens = {" <|tool_call>call:"},
       .closes = {"<tool_call|>"},
       .arguments = Arguments::gemma,
       .value_closes = {R"(<|"|>)"}},
      deepseek("DeepSeek V3.1", " <｜tool▁call▁begin｜>", "<｜tool▁sep｜>", " <｜tool▁call▁end｜>"),
      deepseek("DeepSeek R1", " <｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json",
               " ``` <｜tool▁call▁end｜>"),
      deepseek_markup("function_calls"),
      deepseek_markup("tool_calls"),
      {.name = "Harmony",
       .opens = {" to=functions.", "<|channel|>commentary to=functions.",
                 "<|channel|>analysis to=functions."},
       .name_closes = {"<|channel|>commentary json<|message|>",
                       "<|channel|>commentary <|constrain|>json<|message|>",
                       "<|channel|>commentary<|message|>", " <|constrain|>json<|message|>",
                       " json<|message|>", "<|message|>"}},
      {.name = "Llama 3",
       .opens = {R"( { "name" : ")", R"( { "type" : "function" , "name" : ")",
                 R"(<|python_tag|> { "name" : ")",
                 R"(<|python_tag|> { "type" : "function" , "name" : ")"},
       .name_closes = {R"(" , "parameters" :)"},
       .closes = {" }"}},
  };
  return kAll;
}

// Small models that have no tools in their templates, such as SmolLM2, have learnt this list.
const CallSyntax& generic_call_syntax() {
  static const CallSyntax kGeneric{.name = "generic",
                                   .trigger = {"<tool_call>"},
                                   .opens = {R"( <tool_call> [ { "name" : ")"},
                                   .next_opens = {R"( , { "name" : ")"},
                                   .name_closes = {R"(" , "arguments" :)"},
                                   .closes = {" }"},
                                   .last_closes = {" ] </tool_call>"}};
  return kGeneric;
}

}  // namespace puna
