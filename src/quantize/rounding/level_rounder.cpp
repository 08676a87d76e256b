#include "quantize/rounding/level_rounder.h"

#include "backends/cpu/isa.h"

namespace puna {

Half to_finite_half(float value) { return to_half(std::clamp(value, -65504.0F, 65504.0F)); }

std::unique_ptr<Rounder> make_level_rounder(const Format& format) {
#ifdef __x86_64__
  if (cpu::choose_isa().kernels != nullptr) return make_avx2_level_rounder(format);
#endif
  return rounding::portable::level_rounder(format);
}

}  // namespace puna
