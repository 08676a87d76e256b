#undef PUNA_COMPACT_KERNELS
#define PUNA_COMPACT_KERNELS
#include "backends/cpu/vector/prelude.h"

#define PUNA_ISA emulated_avx512zen
namespace puna::cpu::PUNA_ISA {
constexpr int kWidth = 16;
constexpr int kRegisters = 32;
constexpr bool kIsZen = true;
constexpr ByteDot kByteDot = ByteDot::first_unsigned;
}  // namespace puna::cpu::PUNA_ISA

#include "backends/emulated_vector.h"

#include "backends/cpu/kernels/table.h"
