#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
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

// Changes ASCII letters only.
inline std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? char(c - 'a' + 'A') : c;
  return result;
}

// Whether `text` has one of `parts` anywhere in it.
template <class Parts = std::initializer_list<std::string_view>>
bool contains_any(std::string_view text, const Parts& parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return text.find(part) != text.npos; });
}

}  // namespace puna
