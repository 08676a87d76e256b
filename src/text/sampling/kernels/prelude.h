#pragma once

// All that loops.h uses, to be included before an instruction set is switched on.
#include <algorithm>
#include <bit>
#include <cfloat>
#include <cstring>
#include <numbers>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/os/instruction_set.h"
#include "text/sampling/kernels/kernels.h"
