#pragma once

// Everything from outside that the kernels use. It is included before an instruction set is
// switched on, so that no shared inline function is compiled for a CPU that the user may not have.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/os/instruction_set.h"
#include "plan/arithmetic.h"
#include "plan/host_ops.h"
#include "weights/quant/small_blocks.h"

namespace puna::cpu {
// The instruction, if any, that adds four products of bytes to each lane.
enum class ByteDot { none, first_unsigned, both_signed };
}  // namespace puna::cpu

// Unrolling is what lets an array of sums live in registers. It only slows the build of the
// emulation and of the sanitizers.
#ifdef PUNA_COMPACT_KERNELS
#define PUNA_UNROLL
#define PUNA_INLINE inline
#else
#define PUNA_UNROLL PUNA_PRAGMA(GCC unroll 32)
#define PUNA_INLINE [[gnu::always_inline]] inline
#endif
