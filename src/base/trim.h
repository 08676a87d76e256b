#pragma once

#include <algorithm>
#include <string_view>

namespace puna {

inline constexpr std::string_view kSpaces = " \n\t\r";

// `text` without the `unwanted` bytes at its start, at its end, or at both.
inline std::string_view trim_start(std::string_view text, std::string_view unwanted = kSpaces) {
  return text.substr(std::min(text.size(), text.find_first_not_of(unwanted)));
}
inline std::string_view trim_end(std::string_view text, std::string_view unwanted = kSpaces) {
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}
inline std::string_view trim(std::string_view text, std::string_view unwanted = kSpaces) {
  return trim_end(trim_start(text, unwanted), unwanted);
}

}  // namespace puna
