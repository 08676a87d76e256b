#include "base/utf8.h"

#include <utf8proc.h>

#include <array>

namespace puna {

Character first_character(std::string_view text) {
  utf8proc_int32_t code = -1;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     utf8proc_ssize_t(text.size()), &code);
  return size > 0 ? Character{code, size_t(size)} : Character{-1, 1};
}

void append_character(std::string& text, int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size_t(size));
}

}  // namespace puna
