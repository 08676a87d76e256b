#include "serving/apis/surrogates.h"

#include <charconv>
#include <string_view>

namespace puna::serving {
namespace {

constexpr size_t kEscapeSize = 6;

enum class Surrogate { none, high, low };

// What kind of \uXXXX escape `text` starts with.
Surrogate surrogate_at(std::string_view text) {
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) return Surrogate::none;
  unsigned code = 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeSize, code, 16);
  if (code < 0xD800 || code > 0xDFFF) return Surrogate::none;
  return code < 0xDC00 ? Surrogate::high : Surrogate::low;
}

}  // namespace

bool replace_lone_surrogates(std::string& json) {
  bool has_replaced = false;
  // Each step passes the escaped character too, which may be a backslash.
  for (size_t at = 0; (at = json.find('\\', at)) != std::string::npos; at += 2) {
    const std::string_view rest = std::string_view(json).substr(at);
    const Surrogate first = surrogate_at(rest);
    if (first == Surrogate::high && surrogate_at(rest.substr(kEscapeSize)) == Surrogate::low) {
      at += kEscapeSize;
    } else if (first != Surrogate::none) {
      json.replace(at, kEscapeSize, "\\ufffd");
      has_replaced = true;
    }
  }
  return has_replaced;
}

}  // namespace puna::serving
