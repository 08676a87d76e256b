#include "base/json.h"

#include <array>
#include <cmath>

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

// JSON lacks these numbers. Python writes their names bare, and transformers 5 in an object.
constexpr std::array<std::pair<std::string_view, double>, 3> kNonFinite = {
    {{"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}}};
constexpr const char* kFloatTag = "__float__";

std::string tag_non_finite(std::string_view text) {
  std::string tagged;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[i] == '\\') ++i;
    } else if (i >= copied) {
      for (const auto& [name, value] : kNonFinite) {
        if (text[i] != name[0] || !text.substr(i).starts_with(name)) continue;
        tagged +=
            fmt::format(R"({}{{"{}":"{}"}})", text.substr(copied, i - copied), kFloatTag, name);
        copied = i + name.size();
      }
    }
  }
  return tagged.append(text.substr(copied));
}

void untag_non_finite(Json& json) {
  if (!json.is_structured()) return;
  for (Json& child : json) untag_non_finite(child);
  const auto tag = json.find(kFloatTag);
  if (json.size() != 1 || tag == json.end() || !tag->is_string()) return;
  const auto wanted = tag->get<std::string>();
  for (const auto& [name, value] : kNonFinite) {
    if (name == wanted) json = value;
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view name) { return parse<Json>(text, name); }

OrderedJson parse_ordered_json(std::string_view text, std::string_view name) {
  return parse<OrderedJson>(text, name);
}

Json read_json_object(const Path& path) {
  Json json = parse_json(tag_non_finite(read_text(path)), path.string());
  untag_non_finite(json);
  if (!json.is_object()) fail("{} holds a JSON {}, not an object", path.string(), json.type_name());
  return json;
}

}  // namespace puna
