#ifdef __aarch64__
#include "backends/cpu/vector/prelude.h"

#include <arm_neon.h>

// Only one instruction is beyond the base set, and the header spells it out, so nothing is switched
// on.
#define PUNA_ISA neon
#include "backends/cpu/vector/neon.h"

#include "backends/cpu/kernels/table.h"
#endif
