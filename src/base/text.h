#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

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

// The parts of `text` between any of the `separators`, empty ones included.
inline std::vector<std::string_view> split_at(std::string_view separators, std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.size(), text.find_first_of(separators, start));
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

// These two change ASCII letters only.
inline std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? char(c - 'a' + 'A') : c;
  return result;
}
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
  return result;
}

// Whether `text` has one of `parts` anywhere in it.
template <class Parts = std::initializer_list<std::string_view>>
bool contains_any(std::string_view text, const Parts& parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return text.find(part) != text.npos; });
}

}  // namespace puna
