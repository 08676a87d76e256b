// For the vectors that every CPU has: SSE2 on x86-64, and NEON on Arm.
#include "text/sampling/kernels/prelude.h"

#define PUNA_ISA baseline
#define PUNA_LANES 4
#include "text/sampling/kernels/loops.h"
