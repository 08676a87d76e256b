#ifdef __x86_64__
#include "backends/cpu/vector/prelude.h"

#include "backends/cpu/vector/x86.h"

#define PUNA_ISA avx2
PUNA_BEGIN_TARGET("avx2,fma,f16c")
#include "backends/cpu/vector/avx2.h"

#include "backends/cpu/kernels/table.h"
PUNA_END_TARGET
#endif
