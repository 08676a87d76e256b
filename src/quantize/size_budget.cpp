#include "quantize/size_budget.h"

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
  if (tensor.columns() % kSuperBlock == 0) {
    types = {&kIQ1_S,  &kIQ1_M,  &kIQ2_XXS, &kIQ2_XS, &kIQ2_S, &kQ2_K, &kIQ3_XXS, &kQ3_K, &kIQ3_S,
             &kIQ4_XS, &kIQ4_NL, &kQ4_K,    &kQ4_1,   &kQ5_0,  &kQ5_K, &kQ5_1,    &kQ6_K, &kQ8_0};
  }
  if (!tensor.format->is_integer()) return types;
  // For a tensor that is already quantized, its own type is lossless and larger ones are useless.
  std::erase_if(types, [&](const Format* type) {
    return padded(tensor, *type) >= padded(tensor, *tensor.format);
  });
  types.push_back(tensor.format);
  return types;
}

// Greedy: of the upgrades that still fit, takes the one that gains most for each byte.
void spend_budget(std::vector<Sensitivity> sensitivities, uint64_t spare_bytes) {
  while (true) {
    double most = 0;
    std::function<void()> take;
    for (Sensitivity& sensitivity : sensitivities) {
      const Tensor& tensor = *sensitivity.choice->source;
      for (const TypeCost& option : sensitivity.costs) {
        const TypeCost& now = sensitivity.costs[0];
        const int64_t cost = padded(tensor, *option.format) - padded(tensor, *now.format);
        const double gain =
            (now.divergence - option.divergence) / double(std::max<int64_t>(cost, 1));
        if (cost < 0 || uint64_t(cost) > spare_bytes || !(gain > most)) continue;
        most = gain;
        take = [&, cost] {
          sensitivity.choice->format = (sensitivity.costs[0] = option).format;
          spare_bytes -= cost;
        };
      }
    }
    if (!take) return;
    take();
  }
}

}  // namespace puna
