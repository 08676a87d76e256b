#include "text/tokenizer/id_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

// The eight decimal digits of `number`, one to a byte, with the first in the lowest. Each step
// halves all the groups of digits at once, by a multiplication that stands for a division.
uint64_t eight_digits(uint64_t number) {
  const uint64_t fours = number / 10000 | number % 10000 << 32;
  const uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
  const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
  return tens | (twos - 10 * tens) << 8;
}

}  // namespace

std::string join_ids(std::span<const Token> ids, std::string_view separator) {
  if (ids.empty()) return {};
  const uint64_t between = load_up_to_8(separator);
  const size_t most_digits = std::to_string(std::ranges::max(ids)).size();
  std::string text(ids.size() * (most_digits + separator.size()) + 16, '\0');
  char* end = text.data();
  for (const Token id : ids) {
    PUNA_ASSERT(id >= 0 && id < 100'000'000);
    const uint64_t digits = eight_digits(uint32_t(id));
    const int zeros = std::countr_zero(digits | uint64_t{1} << 56) / 8;
    const uint64_t letters = (digits | 0x3030303030303030) >> zeros * 8;
    std::memcpy(end, &letters, 8);
    end += 8 - zeros;
    std::memcpy(end, &between, 8);
    end += separator.size();
  }
  text.resize(size_t(end - text.data()) - separator.size());
  return text;
}

}  // namespace puna
