// The input is a template. Whatever follows a zero byte becomes the user's message.

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/render.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace puna;
  static const OrderedJson kVariables = OrderedJson::parse(R"({
    "messages": [
      {"role": "system", "content": " Be brief. "},
      {"role": "user", "content": ""},
      {"role": "assistant", "content": "<think>hm</think>é", "tool_calls": [
        {"id": "123456789", "function": {"name": "f", "arguments": {"n": 2.5}}}]},
      {"role": "tool", "content": "3"}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {}}}}],
    "add_generation_prompt": true, "bos_token": "<s>", "eos_token": "</s>",
    "word": "añb東", "odd": "\"'\\\n\u0000", "numbers": [3, 1, 2], "nothing": null,
    "record": {"b": 1, "A": [true, null]}, "largest": 18446744073709551615})");
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view source = input.substr(0, input.find('\0'));

  const jinja::Sandbox sandbox(
      {.string_bytes = 1 << 18, .memory_bytes = 8 << 20, .steps = 100'000});
  try {
    const auto variables = jinja::Value::from_json(kVariables, 1);
    const jinja::Value messages = *variables.as_dict().find(jinja::Text("messages"));
    messages[1].as_dict().set("content", jinja::Text(input.substr(source.size()), 2));
    const MarkedText text = jinja::render(source, variables).marked();
    size_t end = 0;
    for (const ByteRange& range : text.from_request) {
      PUNA_ASSERT(end <= range.begin && range.begin < range.end && range.end <= text.bytes.size());
      end = range.end;
    }
  } catch (const Error&) {
  }
  return 0;
}
