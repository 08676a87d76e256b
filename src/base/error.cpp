#include "base/error.h"

#include <cerrno>
#include <system_error>

#include "base/utf8.h"

namespace puna {

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string shown = "'";
  while (!text.empty() && shown.size() < kLongest) {
    const auto [code, size] = first_character(text);
    const bool printable = code >= 0x20 && (code < 0x7F || code >= 0xA0);
    if (printable) {
      shown += text.substr(0, size);
    } else {
      for (char byte : text.substr(0, size)) shown += fmt::format("\\x{:02x}", uint8_t(byte));
    }
    text.remove_prefix(size);
  }
  return shown + (text.empty() ? "'" : "...'");
}

std::string system_reason() { return std::generic_category().message(errno); }

void assertion_failed(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("a bug in Puna: {} is false at {}:{}", condition, file, line));
}

}  // namespace puna
