#pragma once

// A heavy header: other headers should include <nlohmann/json_fwd.hpp> in its place.
#include <nlohmann/json.hpp>

#include <optional>
#include <string_view>

#include "base/files.h"

namespace puna {

using Json = nlohmann::json;
// Keeps the order of keys. To find or add one takes time with the size of the object.
using OrderedJson = nlohmann::ordered_json;

// nlohmann's copy and dump recurse, so nesting is capped before it sees the text.
inline constexpr int kMaxJsonDepth = 128;

// `name` is what an error calls the text.
Json parse_json(std::string_view text, std::string_view name);
OrderedJson parse_ordered_json(std::string_view text, std::string_view name);

// About the memory that `text` takes once it is parsed, found without parsing it.
uint64_t parsed_json_bytes(std::string_view text);

// A long number is one that a 64-bit integer or a double would change. parse_ordered_json keeps its
// text in a binary value, which is otherwise not JSON, and for which `is_number` is false.
inline bool is_long_number(const OrderedJson& json) { return json.is_binary(); }
// The nearest double, for a number of any length. Empty for any other value.
std::optional<double> to_double(const OrderedJson& json);
// For messages. Unlike the member `type_name`, it knows long numbers.
const char* json_type_name(const OrderedJson& json);

// Serialises on one line, with long numbers as they were written, and with U+FFFD for bytes that
// are not UTF-8.
std::string to_text(const OrderedJson& json);

// Reads a file that holds one JSON object. It accepts Python's NaN and Infinity.
Json read_json_object(const Path& path);

}  // namespace puna
