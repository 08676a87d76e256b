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

}  // namespace

const Format kF32 = {.name = "F32", .id = 0, .block_bytes = 4, .widen = widen_all<float>};
const Format kF16 = {.name = "F16", .id = 1, .block_bytes = 2, .widen = widen_all<Half>};
const Format kBF16 = {.name = "BF16", .id = 30, .block_bytes = 2, .widen = widen_all<BFloat>};

}  // namespace puna
