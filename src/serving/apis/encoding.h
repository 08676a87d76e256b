#pragma once

#include <ctime>
#include <string>
#include <string_view>

// Small values as the APIs write them.
namespace puna::serving {

std::string base64(std::string_view bytes);
std::string random_id(std::string_view prefix);
std::string rfc3339(std::time_t time);
std::string lower_case(std::string text);  // of ASCII letters
bool is_utf8(std::string_view bytes);

}  // namespace puna::serving
