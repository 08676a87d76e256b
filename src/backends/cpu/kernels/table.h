#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/bfloat_matmul.h"
#include "backends/cpu/kernels/block_index.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/float_matmul.h"
#include "backends/cpu/kernels/integer_matmul.h"
#include "backends/cpu/kernels/portable_pages.h"
#include "backends/cpu/kernels/read_memory.h"
#include "backends/cpu/kernels/recurrent.h"
#include "backends/cpu/kernels/rows.h"

// Included once for each instruction set, after its vector header, with PUNA_ISA as its name.
namespace puna::cpu::PUNA_ISA {

template <size_t kIndex = 0>
const Family& integer_family(const Coding& wanted) {
  if constexpr (kIndex + 1 < coding::kAll.size()) {
    if (wanted != coding::kAll[kIndex]) return integer_family<kIndex + 1>(wanted);
  }
  PUNA_ASSERT(wanted == coding::kAll[kIndex]);
  return kIntegerFamily<coding::kAll[kIndex]>;
}

inline const Family& family(const Format& format) {
  if (&format == &kF32) return kFloatFamily<float>;
  if (&format == &kF16) return kFloatFamily<Half>;
  if (&format == &kBF16) return kFloatFamily<BFloat>;
  if (&format == &kF8_E4M3) return kFloatFamily<Float8>;
  return integer_family(format.coding);
}

extern const Kernels kKernels;
// NOLINTNEXTLINE(misc-definitions-in-headers): the namespace is that of one source file
const Kernels kKernels = {
    .family = family,
    .rounded_bfloat = &kBFloatFamily,
    .finish = finish,
    .map = map,
    .norm = norm,
    .group_sum = group_sum,
    .combine = combine,
    .rope = rope,
    .convolve = convolve,
    .scan = scan,
    .write_cells = write_cells,
    .convert_cells = convert_cells,
    .convert_scan = convert_scan,
    .score_blocks = score_blocks,
    .attend_segment = attend_segment,
    .merge_segment = merge_segment,
    .finish_attention = finish_attention,
    .memory_readers = {read_memory<4, 2048, CacheLevel::l1>, read_memory<4, 1024, CacheLevel::l2>,
                       read_memory<1, 4096, CacheLevel::l2>},
};

}  // namespace puna::cpu::PUNA_ISA
