#include "text/chat/reply/reply_grammar.h"

#include "text/chat/reply/call_grammar.h"
#include "text/grammar/budget.h"

namespace puna {
namespace {

using Choice = ChatRequest::ToolChoice;

// Any text without these delimiters. Those with a control token cannot occur in text anyway.
Expr lacking(Expressions& expressions, std::initializer_list<const Delimiters*> lists) {
  std::vector<std::string> texts;
  for (const Delimiters* delimiters : lists) {
    for (const Delimiter& delimiter : *delimiters) {
      if (delimiter.controls().empty()) texts.push_back(delimiter.plain());
    }
  }
  return expressions.lacking(texts);
}

// Any text in which no tag of any syntax for calls begins. A model that is only denied the whole
// of <tool_call> writes a near miss, such as <tool_call middleware>, and then the call.
Expr lacking_call_markup(Expressions& expressions) {
  return expressions.lacking(
      {"<tool_",      "<tool>",  "<tools>", "<toolC",  "<toolc",    "</tool_",    "</tool>",
       "<|tool_",     "<｜tool", "[TOOL_",  "[ARGS]",  "[CALL_ID]", "<function=", "<function_call",
       "<parameter=", "<arg_",   "</arg_",  "<｜DSML", "</｜DSML",  "<|python_",  "to=functions"});
}

// Any text in which the parser would find no delimiter. `tools` are those that it must not call.
Expr free_text(Expressions& all, const ReplyLayout& layout, const OrderedJson& tools) {
  const Delimiters none;
  const bool has_headers = !layout.reasoning.text_opens.empty();
  const Expr text =
      lacking(all, {&layout.calls.trigger, has_headers ? &layout.reasoning.closes : &none});
  if (has_headers || layout.start == ReplyLayout::Start::text) return text;
  std::vector<Expr> starts = {layout.may_open_reasoning ? texts_of(layout.reasoning.opens, all)
                                                        : Expr::nothing};
  if (layout.calls.trigger.empty()) {
    std::vector<Expr> names;
    for (const OrderedJson& tool : tools)
      names.push_back(all.bytes(tool["function"]["name"].get<std::string>()));
    starts.push_back(all.sequence({texts_of(layout.calls.opens, all), all.either(names),
                                   texts_of(layout.calls.name_closes, all)}));
  }
  return all.without(text, all.sequence({all.either(starts), all.lacking({})}));
}

}  // namespace

bool is_barred_from_calls(const ChatRequest& request) {
  const auto has_calls = [](const OrderedJson& message) { return message.contains("tool_calls"); };
  return request.tool_choice == Choice::none &&
         (!request.tools.empty() ||
          std::any_of(request.messages.begin(), request.messages.end(), has_calls));
}

Matcher reply_matcher(const ChatRequest& request, const Tokenizer& tokenizer,
                      const TokenTrie& tokens, ReplyLayout& layout,
                      std::vector<std::string>& warnings) {
  const auto shared = std::make_shared<Grammar>();
  Grammar& grammar = *shared;
  grammar.budget().heed(request.cancel);
  const ReasoningSyntax& syntax = layout.reasoning;
  const bool has_headers = !syntax.text_opens.empty();
  const Symbol nothing = grammar.sequence({});
  const auto delimiter = [&](const Delimiters& delimiters) {
    return symbol_of(delimiters, grammar);
  };
  const auto header = [&](const Delimiters& delimiters) {
    return has_headers && layout.start != ReplyLayout::Start::text ? delimiter(delimiters)
                                                                   : nothing;
  };
  const bool bars_calls = is_barred_from_calls(request);
  if (bars_calls) check_tools(request);
  const Symbol calls = request.tools.empty() || bars_calls
                           ? nothing
                           : add_calls(shared, tokens, request, layout, warnings);
  const auto prose = [&](Expr texts) {
    Expressions& all = grammar.expressions;
    return grammar.text(bars_calls ? all.both(texts, lacking_call_markup(all)) : texts);
  };
  const Symbol free = prose(free_text(grammar.expressions, layout, request.tools));
  const Symbol close = grammar.sequence(
      {delimiter(syntax.closes), has_headers ? delimiter(syntax.between) : nothing});

  std::vector<Symbol> bodies;
  if (request.tool_choice != Choice::required) {
    bodies.push_back(grammar.sequence(
        {header(syntax.text_opens),
         request.constraint ? add_constraint(grammar, *request.constraint, tokenizer) : free}));
  }
  if (!request.tools.empty() && !bars_calls) {
    bodies.push_back(calls);
    if (request.tool_choice == Choice::automatic && layout.may_call_after_text) {
      if (has_headers)
        bodies.push_back(grammar.sequence({header(syntax.aside_opens), free, close, calls}));
      if (!layout.calls.trigger.empty()) bodies.push_back(grammar.sequence({free, calls}));
    }
  }
  const Symbol body = grammar.either(bodies);

  const Symbol gap = layout.trims_text && !has_headers && request.constraint
                         ? grammar.text(few_spaces(grammar.expressions))
                         : nothing;
  const Symbol after_open =
      grammar.sequence({prose(lacking(grammar.expressions, {&syntax.closes})), close, gap, body});
  grammar.start =
      layout.start == ReplyLayout::Start::reasoning ? after_open
      : layout.may_open_reasoning
          ? grammar.either({grammar.sequence({delimiter(syntax.opens), after_open}), body})
          : body;
  grammar.budget().heed(nullptr);
  return {grammar, tokens};
}

}  // namespace puna
