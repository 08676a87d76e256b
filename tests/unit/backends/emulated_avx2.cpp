#undef PUNA_COMPACT_KERNELS
#define PUNA_COMPACT_KERNELS
#include "backends/cpu/vector/prelude.h"

#define PUNA_ISA emulated_avx2
namespace puna::cpu::PUNA_ISA {
constexpr int kWidth = 8;
constexpr int kRegisters = 16;
constexpr bool kIsZen = false;
constexpr ByteDot kByteDot = ByteDot::none;
}  // namespace puna::cpu::PUNA_ISA

#include "backends/emulated_vector.h"

#include "backends/cpu/kernels/table.h"
