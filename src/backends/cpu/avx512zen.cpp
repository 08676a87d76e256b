#ifdef __x86_64__
#include "backends/cpu/vector/prelude.h"

#include "backends/cpu/vector/x86.h"

#define PUNA_ISA avx512zen
PUNA_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
#include "backends/cpu/vector/avx512zen.h"

#include "backends/cpu/kernels/table.h"
PUNA_END_TARGET
#endif
