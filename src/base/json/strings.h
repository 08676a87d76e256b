#pragma once

#include <optional>
#include <string>
#include <string_view>

// The strings of a JSON text, read many bytes at a time. nlohmann's lexer takes them one by one.
namespace puna {

// The place after the string that opens at `quote`, or the text's size if it never closes.
size_t json_string_end(std::string_view text, size_t quote);

// The value of one JSON string, given with its quotes. Empty if it is not valid.
std::optional<std::string> json_string_value(std::string_view literal);

}  // namespace puna
