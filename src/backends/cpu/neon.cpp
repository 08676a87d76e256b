#ifdef __aarch64__
#include "backends/cpu/vector/prelude.h"

#include <arm_neon.h>

// The dot product is the only instruction beyond Arm's base set, and neon.h writes it in assembly,
// so this file needs no target options.
#define PUNA_ISA neon
#include "backends/cpu/vector/neon.h"

#include "backends/cpu/kernels/table.h"
#endif
