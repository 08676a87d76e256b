#ifdef __x86_64__
#include "backends/cpu/vector/prelude.h"

#include "backends/cpu/vector/x86.h"

#define PUNA_ISA avx512
PUNA_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#include "backends/cpu/vector/avx512.h"

namespace puna::cpu::PUNA_ISA {
constexpr bool kIsZen = false;
}

#include "backends/cpu/kernels/table.h"
PUNA_END_TARGET
#endif
