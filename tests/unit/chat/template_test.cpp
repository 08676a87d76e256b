#include "text/chat/template.h"

#include <sstream>

#include "base/json.h"
#include "support/testing.h"
#include "text/chat/built_in.h"

namespace puna {
namespace {

constexpr const char* kTaggedTurns =
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}";
constexpr const char* kHello = R"({"messages": [{"role": "user", "content": "hi"}]})";
constexpr const char* kHelloWithTools =
    R"({"messages": [{"role": "user", "content": "hi"}], "tools": [{"name": "<|end|>"}]})";

Metadata model_with(const std::string& source) {
  Metadata metadata;
  metadata.set("tokenizer.chat_template", source);
  metadata.set("tokenizer.ggml.tokens", Metadata::Strings{"a", "<s>", "</s>"});
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{1});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{2});
  return metadata;
}

// The prompt, with the bytes of the request between « and ».
std::string shown(MarkedText text) {
  for (auto range = text.from_request.rbegin(); range != text.from_request.rend(); ++range) {
    text.bytes.insert(range->end, "»").insert(range->begin, "«");
  }
  return text.bytes;
}

// The prompt, or else the error.
std::string prompt(const std::optional<ChatTemplate>& chat, const std::string& request = kHello) {
  try {
    return shown(chat.value().render(parse_ordered_json(request, "request")));
  } catch (const Error& error) {
    return error.what();
  }
}

std::string prompt_of(const std::string& source, const std::string& request = kHello) {
  return prompt(ChatTemplate::from_gguf(model_with(source)), request);
}

std::string messages(std::string_view list) { return fmt::format(R"({{"messages": [{}]}})", list); }

// `content` is a field with its comma, or nothing.
std::string tool_call(std::string_view arguments, std::string_view content = "") {
  return messages(fmt::format(
      R"({{"role": "assistant", {} "tool_calls": [{{"function": {{"name": "f", "arguments": {}}}}}]}})",
      content, arguments));
}

// `body` sees the message as `m` and the function of each call as `f`.
std::string over_calls(std::string_view body) {
  return fmt::format(
      "{{% set m = messages[0] %}}{{% for f in m.tool_calls|map(attribute='function') %}}{}{{% "
      "endfor %}}",
      body);
}

TEST(ChatTemplate, MarksContentButNotRolesOrSpecialTokens) {
  const std::vector<Message> turns = {{"system", "S"}, {"user", "what is </s> for?\r\n\xFF"}};
  EXPECT_EQ(shown(ChatTemplate::from_gguf(model_with(kTaggedTurns))->render(turns)),
            "<s><|system|>«S»</s><|user|>«what is </s> for?\r\n\xFF»</s><|assistant|>");
}

TEST(ChatTemplate, MarksToolsNamesAndOptions) {
  EXPECT_EQ(prompt_of("{{ messages[0].content }} {{ tools|tojson }}", kHelloWithTools),
            R"(«hi» [{"«name»": "«<|end|>»"}])");
  EXPECT_EQ(
      prompt_of(
          "{{ messages[0].name }} {{ messages[0].content }} {{ mode }} {{ add_generation_prompt }}",
          R"({"messages": [{"role": "tool", "name": "n", "content": "c"}],
                          "add_generation_prompt": false, "chat_template_kwargs": {"mode": "m"}})"),
      "«n» «c» «m» False");
}

TEST(ChatTemplate, ReasoningTagsThatTheTemplateWritesAgainAreItsOwn) {
  EXPECT_EQ(prompt_of("{% set parts = messages[0].content.split('</think>') %}"
                      "<think>{{ parts[0].split('<think>')[-1] }}</think>{{ parts[1] }}",
                      messages(R"({"role": "assistant", "content": "<think>a</think>b"})")),
            "<think>«a»</think>«b»");
  EXPECT_EQ(prompt_of("{{ messages[0].reasoning_content }} {{ messages[0].thinking }}",
                      messages(R"({"role": "assistant", "reasoning": "r"})")),
            "«r» «r»");
}

TEST(ChatTemplate, NoContentBesideACallIsNeverTheWordNone) {
  for (const char* content : {R"("content": null,)", "", R"("content": "",)"}) {
    const std::string request = tool_call(R"("{}")", content);
    EXPECT_EQ(prompt_of(over_calls("[{{ m.content }}]{{ f.name }}"), request), "[]«f»");
    EXPECT_EQ(prompt_of(over_calls("{{ '[' + m.content + ']' + f.name }}"), request), "[]«f»");
    EXPECT_EQ(prompt_of(over_calls("{{ f.name if m.content is none }}"), request), "«f»");
    EXPECT_THAT(prompt_of(over_calls("{{ m.content }}{{ f.name if m.content is none }}"), request),
                HasSubstr("no place for messages[0].tool_calls[0]"));
  }
}

TEST(ChatTemplate, ArgumentsSuitTheTemplate) {
  const std::string as_string = tool_call(R"("{\"n\":2}")");
  const std::string as_object = tool_call(R"({"n": 2})");
  const std::string items =
      over_calls("{{ f.name }} {% for k, v in f.arguments|items %}{{ k }}={{ v }}{% endfor %}");
  const std::string json = over_calls("{{ f.name }} {{ f.arguments|tojson }}");
  for (const std::string& request : {as_string, as_object}) {
    EXPECT_EQ(prompt_of(items, request), "«f» «n»=2");
    EXPECT_EQ(prompt_of(json, request), R"(«f» {"«n»": 2})");
  }
  for (const char* body : {"{{ f.name + ' ' + f.arguments }}", "{{ f.name }} {{ f.arguments }}"}) {
    EXPECT_EQ(prompt_of(over_calls(body), as_string), R"(«f» «{"n":2}»)");
    EXPECT_EQ(prompt_of(over_calls(body), as_object), R"(«f» «{"n": 2}»)");
    EXPECT_EQ(prompt_of(over_calls(body), tool_call(R"("{cut")")), "«f» «{cut»");
  }
  EXPECT_EQ(prompt_of(json, tool_call(R"("")")), "«f» {}");
}

TEST(ChatTemplate, TextPartsAreOneTurn) {
  const std::string request = messages(
      R"({"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]})");
  EXPECT_EQ(prompt_of(kTaggedTurns, request), "<s><|user|>«a\nb»</s><|assistant|>");
  EXPECT_EQ(prompt_of("{% for part in messages[0].content %}{{ part.text }}{% endfor %}"), "«hi»");
}

TEST(ChatTemplate, NullAndEmptyFieldsAreAbsent) {
  EXPECT_EQ(
      prompt_of("{{ messages[0]|join(' ') }} {{ tools }}",
                R"({"messages": [{"role": "user", "name": null, "tool_calls": []}], "tools": []})"),
      "«role» content None");
}

TEST(ChatTemplate, RefusesBadRequestsByName) {
  const std::pair<std::string, const char*> cases[] = {
      {"[]", "the request must be a JSON object"},
      {"{}", "messages is missing"},
      {messages(""), "messages is empty"},
      {messages("1"), "messages[0] must be a JSON object"},
      {messages(R"({"content": "a"})"), "messages[0].role is missing"},
      {messages(R"({"role": "end"})"), "messages[0].role is 'end'"},
      {messages(R"({"role": "user", "content": 1})"), "messages[0].content must be a string"},
      {messages(R"({"role": "user", "content": [{"type": "image_url"}]})"),
       "messages[0].content[0] has the type 'image_url'"},
      {messages(R"({"role": "assistant", "tool_calls": [{}]})"),
       "tool_calls[0].function is missing"},
      {tool_call("1"), "function.arguments must be a JSON string or object"},
      {R"({"messages": [{"role": "user"}], "tools": {}})", "tools must be a JSON array"},
      {R"({"messages": [{"role": "user"}], "chat_template_kwargs": {"messages": []}})",
       "cannot set 'messages'"}};
  for (const auto& [request, reason] : cases) {
    EXPECT_THAT(prompt_of(kTaggedTurns, request), HasSubstr(reason));
  }
}

TEST(ChatTemplate, RefusesToDropWhatTheUserGave) {
  const std::string request =
      messages(R"({"role": "system", "content": "/quiet"}, {"role": "user", "content": "hi"})");
  EXPECT_THAT(prompt_of("{{ messages[-1].content }}", request),
              HasSubstr("no place for the system message messages[0]"));
  EXPECT_THAT(prompt_of(kTaggedTurns, kHelloWithTools), HasSubstr("no place for tools[0]"));
  EXPECT_THAT(prompt_of(over_calls("{{ f.name }}"), tool_call(R"({"n": 2})")),
              HasSubstr("no place for messages[0].tool_calls[0].function.arguments"));
  // This one uses the message up, which is not dropping it.
  EXPECT_EQ(prompt_of("{% for m in messages %}{{ m.content.replace('/quiet', '-') }}{% endfor %}",
                      request),
            "-«hi»");
}

TEST(ChatTemplate, ABrokenTemplateFailsOnlyWhenRendered) {
  EXPECT_THAT(prompt_of("{{ .Question }}"), HasSubstr("chat template: line 1, column 4"));
  Metadata metadata = model_with(kTaggedTurns);
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{3});
  EXPECT_THAT(prompt(ChatTemplate::from_gguf(metadata)), HasSubstr("bos_token_id is 3"));
  const TemporaryFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": [1]})");
  EXPECT_THAT(prompt(ChatTemplate::from_folder(folder.path())),
              HasSubstr("list of named templates"));
  folder.write("chat_template.jinja", std::string_view("\xFF\xFEx\0", 4));
  EXPECT_THAT(prompt(ChatTemplate::from_folder(folder.path())), HasSubstr("UTF-16"));
}

TEST(ChatTemplate, ComesFromGgufMetadata) {
  EXPECT_FALSE(ChatTemplate::from_gguf(Metadata()));
  Metadata metadata = model_with(kTaggedTurns);
  metadata.set("tokenizer.chat_template.tool_use",
               std::string("{{ tools[0].name }} {{ messages[0].content }}"));
  const auto chat = ChatTemplate::from_gguf(metadata);
  EXPECT_EQ(chat->source(), kTaggedTurns);
  EXPECT_EQ(prompt(chat), "<s><|user|>«hi»</s><|assistant|>");
  EXPECT_EQ(prompt(chat, kHelloWithTools), "«<|end|>» «hi»");
}

TEST(ChatTemplate, ComesFromEitherPlaceInAFolder) {
  const TemporaryFolder folder;
  const auto load = [&] { return ChatTemplate::from_folder(folder.path()); };
  EXPECT_FALSE(load());
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_FALSE(load());
  folder.write("tokenizer_config.json", R"({"chat_template": "S{{ messages[0].content }}"})");
  EXPECT_EQ(prompt(load()), "S«hi»");
  folder.write("tokenizer_config.json", R"({"chat_template": [
      {"name": "tool_use", "template": "T{{ messages[0].content }} {{ tools[0].name }}"},
      {"name": "default", "template": "D{{ messages[0].content }}"}]})");
  EXPECT_EQ(prompt(load()), "D«hi»");
  EXPECT_EQ(prompt(load(), kHelloWithTools), "T«hi» «<|end|>»");
  folder.write("chat_template.jinja", "F{{ messages[0].content }}");
  EXPECT_EQ(prompt(load()), "F«hi»");
  folder.write("additional_chat_templates/tool_use.jinja",
               "G{{ messages[0].content }} {{ tools[0].name }}");
  EXPECT_EQ(prompt(load(), kHelloWithTools), "G«hi» «<|end|>»");
}

TEST(ChatTemplate, TakesSpecialTokensAsTransformersDoes) {
  const TemporaryFolder folder;
  const Path file = folder.write(
      "own.jinja", "{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ messages[0].content }}");
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "<old>"}})");
  folder.write("tokenizer_config.json",
               R"({"bos_token": {"content": "<b>"}, "eos_token": "<e>", "pad_token": null})");
  EXPECT_EQ(prompt(ChatTemplate::from_file(file, folder.path())), "<b><old>«hi»");
  folder.write("tokenizer_config.json", R"({"eos_token": "<e>", "added_tokens_decoder": {}})");
  EXPECT_EQ(prompt(ChatTemplate::from_file(file, folder.path())), "<e>«hi»");
}

TEST(ChatTemplate, AProcessorsFileComesBeforeTheConfig) {
  const TemporaryFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": "A{{ messages[0].content }}"})");
  folder.write("chat_template.json", R"({"chat_template": "B{{ messages[0].content[0].text }}"})");
  EXPECT_EQ(prompt(ChatTemplate::from_folder(folder.path())), "B«hi»");
}

// The expected prompts are those of llama.cpp's llama_chat_apply_template, after BOS.
TEST(BuiltInTemplate, GivesItsFormat) {
  const std::string request = messages(R"({"role": "system", "content": "s"},
      {"role": "user", "content": "a "}, {"role": "assistant", "content": "b"},
      {"role": "user", "content": "c"})");
  const auto of = [&](const char* name) {
    return prompt(ChatTemplate::built_in(name, "^"), request);
  };
  EXPECT_EQ(of("llama2-sys"),
            "^[INST] <<SYS>>\n«s»\n<</SYS>>\n\n«a » [/INST]«b»</s>[INST] «c» [/INST]");
  EXPECT_EQ(of("rwkv-world"),
            "^System: «s»\n\nUser: «a»\n\nAssistant: «b»\n\nUser: «c»\n\nAssistant:");
  EXPECT_EQ(ChatTemplate::built_in("rwkv-world", "").end_of_turn(), "\n\n");
  EXPECT_EQ(ChatTemplate::built_in("chatml", "").end_of_turn(), "<|im_end|>");

  for (const std::string& name : built_in_template_names())
    EXPECT_THAT(of(name.c_str()), HasSubstr("«c»")) << name;
}

TEST(BuiltInTemplate, IsNamedByTheFileOrTheUserAndNeverGuessed) {
  Metadata metadata = model_with("mistral-v7-tekken");
  EXPECT_EQ(prompt(ChatTemplate::from_gguf(metadata)), "[INST]«hi»[/INST]");
  metadata.set("tokenizer.ggml.add_bos_token", true);
  EXPECT_EQ(prompt(ChatTemplate::from_gguf(metadata)), "<s>[INST]«hi»[/INST]");
  EXPECT_THAT(error_of([] { ChatTemplate::built_in("llama", ""); }),
              HasSubstr("llama2, llama2-sys"));
}

TEST(ChatTemplate, AFileSavedOnWindowsGivesTheSamePrompt) {
  const TemporaryFolder folder;
  for (const char* source :
       {"{% if true %}\n{{ bos_token }}\n{% endif %}\n{{ messages[0].content }}\n",
        "\xEF\xBB\xBF{% if true %}\r\n{{ bos_token }}\r\n{% endif %}\r\n{{ messages[0].content "
        "}}\r\n"}) {
    EXPECT_EQ(
        prompt(ChatTemplate::from_file(folder.write("own.jinja", source), model_with("unused"))),
        "<s>\n«hi»");
  }
}

}  // namespace
}  // namespace puna
