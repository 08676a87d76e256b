#ifdef __x86_64__
#include "backends/cpu/vector/prelude.h"

#include "backends/cpu/vector/x86.h"

#define PUNA_ISA avxvnni
PUNA_BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#include "backends/cpu/vector/avxvnni.h"

#include "backends/cpu/kernels/table.h"
PUNA_END_TARGET
#endif
