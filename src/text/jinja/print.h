#pragma once

// Values as text, in Python's spellings.

#include <optional>

#include "text/jinja/value.h"

namespace puna::jinja {

Text to_text(const Value& value);  // str()
Text repr(const Value& value);

// The options of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text comma{", "};
  Text colon{": "};
};
Text to_json(const Value& value, const JsonStyle& style = {});

Text percent_format(const Text& pattern, const Value& values);    // pattern % values
Text brace_format(const Text& pattern, const Arguments& values);  // pattern.format(...)

}  // namespace puna::jinja
