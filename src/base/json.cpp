#include "base/json.h"

#include "base/error.h"

namespace puna {
namespace {

void check_depth(std::string_view text, std::string_view name) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail("{} nests deeper than the limit of {} levels", name, kMaxJsonDepth);
    }
  }
}

template <class Result>
Result parse(std::string_view text, std::string_view name) {
  check_depth(text, name);
  try {
    return Result::parse(text);
  } catch (const Json::exception& error) {
    // The library's message begins with a tag, and may end with any amount of the input.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail("{} is not valid JSON: {}", name,
         reason.substr(0, reason.find("; last read")).substr(0, 200));
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view name) { return parse<Json>(text, name); }

OrderedJson parse_ordered_json(std::string_view text, std::string_view name) {
  return parse<OrderedJson>(text, name);
}

Json read_json_object(const Path& path) {
  Json json = parse_json(read_text(path), path.string());
  if (!json.is_object()) fail("{} holds a JSON {}, not an object", path.string(), json.type_name());
  return json;
}

}  // namespace puna
