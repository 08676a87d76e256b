#include "quantize/budget.h"

#include "quantize/rounding/rounder.h"
#include "weights/checkpoint/gguf_writer.h"

namespace puna {
namespace {

int64_t padded(const Tensor& tensor, const Format& format) {
  return int64_t(round_up<uint64_t>(format.bytes_for(tensor.weights()), kGgufAlignment));
}

}  // namespace

std::vector<const Format*> types_for(const Tensor& tensor) {
  if (tensor.columns() % 32 != 0) return {&kF16};
  std::vector<const Format*> types = {&kIQ4_NL, &kQ4_1, &kQ5_0, &kQ5_1, &kQ8_0};
  if (tensor.columns() % kStretch == 0) {
    types = {&kIQ1_S,  &kIQ1_M,  &kIQ2_XXS, &kIQ2_XS, &kIQ2_S, &kQ2_K, &kIQ3_XXS, &kQ3_K, &kIQ3_S,
             &kIQ4_XS, &kIQ4_NL, &kQ4_K,    &kQ4_1,   &kQ5_0,  &kQ5_K, &kQ5_1,    &kQ6_K, &kQ8_0};
  }
  if (!tensor.format->is_integer()) return types;
  // Its own type loses nothing more.
  std::erase_if(types, [&](const Format* type) {
    return padded(tensor, *type) >= padded(tensor, *tensor.format);
  });
  types.push_back(tensor.format);
  return types;
}

// Always takes the step that gains most for its bytes, of those that still fit.
void spend_budget(std::vector<Ladder> ladders, uint64_t spare_bytes) {
  while (true) {
    double most = 0;
    std::function<void()> take;
    for (Ladder& ladder : ladders) {
      const Tensor& tensor = *ladder.choice->source;
      for (const Rung& rung : ladder.rungs) {
        const Rung& now = ladder.rungs[0];
        const int64_t cost = padded(tensor, *rung.format) - padded(tensor, *now.format);
        const double gain = (now.divergence - rung.divergence) / double(std::max<int64_t>(cost, 1));
        if (cost < 0 || uint64_t(cost) > spare_bytes || !(gain > most)) continue;
        most = gain;
        take = [&, cost] {
          ladder.choice->format = (ladder.rungs[0] = rung).format;
          spare_bytes -= cost;
        };
      }
    }
    if (!take) return;
    take();
  }
}

}  // namespace puna
