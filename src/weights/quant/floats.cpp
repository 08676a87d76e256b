#include "base/numbers.h"
#include "weights/quant/format.h"

namespace puna {
namespace {

template <class Element>
void widen_all(const uint8_t* bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = widen(load_unaligned<Element>(bytes + i * sizeof(Element)));
  }
}

// As `widen`, with no branches, so that it becomes vector code.
template <>
void widen_all<Half>(const uint8_t* bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    const int32_t half = load_unaligned<uint16_t>(bytes + 2 * i);
    const int32_t rest = half & 0x7FFF;
    const int32_t is_small = -int32_t(rest < 0x0400);
    const int32_t large =
        ((rest << 13) + ((127 - 15) << 23)) | (-int32_t(rest >= 0x7C00) & 0x7F800000);
    const auto small = std::bit_cast<int32_t>(float(rest) * 0x1p-24F);
    out[i] = std::bit_cast<float>((half & 0x8000) << 16 | (small & is_small) | (large & ~is_small));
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
