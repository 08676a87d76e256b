#pragma once

// A heavy header: other headers should include <nlohmann/json_fwd.hpp> in its place.
#include <nlohmann/json.hpp>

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

// Serialises on one line, with U+FFFD for bytes that are not UTF-8.
std::string to_text(const OrderedJson& json);

// Reads a file that holds one JSON object. It accepts Python's NaN and Infinity.
Json read_json_object(const Path& path);

}  // namespace puna
