#include "weights/quant/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace puna {

std::vector<uint8_t> random_weights(const Format& format, size_t count, float magnitude,
                                    uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint8_t> bytes(format.bytes_for(count));
  std::vector<float> decoded(format.block_weights);
  // Drawing until a block decodes within range needs no knowledge of where its scales lie.
  const auto in_range = [&] {
    float largest = 0;
    for (const float value : decoded) {
      if (!(std::abs(value) <= magnitude)) return false;
      largest = std::max(largest, std::abs(value));
    }
    return largest >= magnitude / 16;
  };
  for (size_t at = 0; at < bytes.size(); at += format.block_bytes) {
    do {
      for (size_t i = 0; i < size_t(format.block_bytes); i += 8) {
        const uint64_t word = random();
        std::memcpy(&bytes[at + i], &word, std::min<size_t>(8, format.block_bytes - i));
      }
      // An NVFP4 block begins with four scales, which would seldom all be small by chance.
      for (size_t i = 0; &format == &kNVFP4 && i < 4; ++i) bytes[at + i] &= 15;
      format.decode(&bytes[at], decoded);
    } while (!in_range());
  }
  return bytes;
}

}  // namespace puna
