#ifdef __x86_64__
#include "backends/cpu/vector/prelude.h"

#include "quantize/rounding/rounder.h"

#define PUNA_ISA avx2
#define PUNA_LANES 8
PUNA_BEGIN_TARGET("avx2")
#include "quantize/rounding/level_rounder.h"
PUNA_END_TARGET

std::unique_ptr<puna::Rounder> puna::make_avx2_level_rounder(const Format& format) {
  return rounding::avx2::level_rounder(format);
}
#endif
