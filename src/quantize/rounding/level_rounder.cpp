#include "quantize/rounding/level_rounder.h"

#include "backends/cpu/isa.h"
#include "base/error.h"

namespace puna {

Half to_finite_half(float value) { return to_half(std::clamp(value, -65504.0F, 65504.0F)); }

std::unique_ptr<Rounder> make_level_rounder(const Format& format) {
  // The rounder fits a scale to each group, so groups can share a block only through multiples.
  const Coding& coding = format.coding;
  PUNA_ASSERT(coding.block == (coding.multiples == Multiples::none ? coding.group : kSuperBlock));
#ifdef __x86_64__
  if (cpu::choose_isa().kernels != nullptr) return make_avx2_level_rounder(format);
#endif
  return rounding::portable::level_rounder(format);
}

}  // namespace puna
