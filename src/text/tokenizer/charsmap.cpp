#include "text/tokenizer/charsmap.h"

#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace puna {
namespace {

constexpr uint32_t kIsValue = 1u << 31;
constexpr uint32_t kHasLeaf = 1 << 8;

[[noreturn]] void refuse() { fail("'precompiled_charsmap' is damaged; get the file again"); }

uint32_t unit_at(std::string_view units, size_t index) {
  if (index >= units.size() / 4) refuse();
  uint32_t unit;
  std::memcpy(&unit, units.data() + 4 * index, 4);
  return unit;
}

uint32_t offset_of(uint32_t unit) { return unit >> 10 << (unit & 1 << 9 ? 8 : 0); }

}  // namespace

Charsmap::Charsmap(std::string_view bytes) {
  const size_t size = unit_at(bytes, 0);
  if (size < 4 || size > bytes.size() - 4) refuse();
  units_ = bytes.substr(4, size);
  replacements_ = bytes.substr(4 + size);
}

std::optional<std::string_view> Charsmap::find(std::string_view text) const {
  uint32_t node = offset_of(unit_at(units_, 0));
  for (const uint8_t byte : text) {
    if (byte == 0) break;
    const uint32_t unit = unit_at(units_, node ^= byte);
    if ((unit & (kIsValue | 0xFF)) != byte) break;
    node ^= offset_of(unit);
    if (unit & kHasLeaf) {
      const size_t begin = unit_at(units_, node) & ~kIsValue;
      const size_t end = replacements_.find('\0', begin);
      if (end == replacements_.npos) refuse();
      return replacements_.substr(begin, end - begin);
    }
  }
  return std::nullopt;
}

size_t Charsmap::skip_plain_ascii(std::string_view text, size_t at) const {
  const uint32_t root = offset_of(unit_at(units_, 0));
  for (; at + 1 < text.size(); ++at) {
    const auto byte = uint8_t(text[at]);
    if ((byte | uint8_t(text[at + 1])) >= 0x80 || byte == '\r' || byte == 0) break;
    if ((unit_at(units_, root ^ byte) & (kIsValue | kHasLeaf | 0xFF)) == (kHasLeaf | byte)) break;
  }
  return at;
}

}  // namespace puna
