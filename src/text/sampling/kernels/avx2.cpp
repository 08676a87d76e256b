#ifdef __x86_64__
#include "text/sampling/kernels/prelude.h"

#define PUNA_ISA avx2
#define PUNA_LANES 8
PUNA_BEGIN_TARGET("avx2")
#include "text/sampling/kernels/loops.h"
PUNA_END_TARGET
#endif
