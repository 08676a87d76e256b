#ifdef __x86_64__
#include "text/sampling/kernels/prelude.h"

#define PUNA_ISA avx512
#define PUNA_LANES 16
PUNA_BEGIN_TARGET("avx512f,avx512dq")
#include "text/sampling/kernels/loops.h"
PUNA_END_TARGET
#endif
