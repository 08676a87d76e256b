#include "base/numbers.h"
#include "quant/format.h"

namespace puna {
namespace {

template <class Element>
void widen_all(const uint8_t* bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = widen(load_unaligned<Element>(bytes + i * sizeof(Element)));
  }
}

template <auto kNarrow>
void narrow_all(std::span<const float> values, uint8_t* out) {
  for (size_t i = 0; i < values.size(); ++i) store_unaligned(out + 2 * i, kNarrow(values[i]));
}

}  // namespace

const Format kF32 = {.name = "F32", .id = 0, .block_bytes = 4, .widen = widen_all<float>};
const Format kF16 = {.name = "F16",
                     .id = 1,
                     .block_bytes = 2,
                     .widen = widen_all<Half>,
                     .encode = narrow_all<to_half>};
const Format kBF16 = {.name = "BF16",
                      .id = 30,
                      .block_bytes = 2,
                      .widen = widen_all<BFloat>,
                      .encode = narrow_all<to_bfloat>};
const Format kF8_E4M3 = {.name = "F8_E4M3", .id = 43, .block_bytes = 1, .widen = widen_all<Float8>};

}  // namespace puna
