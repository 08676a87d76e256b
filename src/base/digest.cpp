#include "base/digest.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

namespace puna {

Digest digest_of(Bytes bytes, const Digest& before) {
  const XXH128_hash_t own = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<uint64_t, 4> both = {before[0], before[1], own.low64, own.high64};
  const XXH128_hash_t chained = XXH3_128bits(both.data(), sizeof both);
  return {chained.low64, chained.high64};
}

std::string to_hex(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[0], digest[1]);
}

}  // namespace puna
