#pragma once

// All that kernels ask of the hardware. The tests define the same names for the host, and run the
// same kernels there. Fragment layouts are those of NVIDIA's PTX ISA, where a lane's `quad` is
// lane / 4 and its `member` is lane % 4.
#ifdef __CUDACC__

#include <cuda_fp16.h>

#include "backends/cuda/launch.h"

#define PUNA_DEVICE __device__ __forceinline__
#define PUNA_SHARED __shared__
#define PUNA_UNROLL _Pragma("unroll")

namespace puna::cuda {

PUNA_DEVICE int thread_index() { return int(threadIdx.x); }
PUNA_DEVICE int thread_count() { return int(blockDim.x); }
PUNA_DEVICE int block_index() { return int(blockIdx.x); }
PUNA_DEVICE int block_count() { return int(gridDim.x); }
PUNA_DEVICE void barrier() { __syncthreads(); }

// Here and in the matrix functions, all lanes of a warp must make the call.
PUNA_DEVICE uint32_t shuffle(uint32_t value, int lane) { return __shfl_sync(~0U, value, lane); }

// Nibble i of `choices`, from 0 to 7, says which byte of the two words becomes byte i.
PUNA_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  return __byte_perm(low, high, choices);
}
PUNA_DEVICE int dot_bytes(uint32_t a, uint32_t b, int sum) { return __dp4a(int(a), int(b), sum); }

PUNA_DEVICE float widen_half(uint32_t low_bits) {
  return __half2float(__ushort_as_half(uint16_t(low_bits)));
}
PUNA_DEVICE uint32_t pack_halves(float low, float high) {
  uint32_t both;
  const __half2 halves = __floats2half2_rn(low, high);
  memcpy(&both, &halves, sizeof both);
  return both;
}
PUNA_DEVICE float rough_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// For memory that the running kernel does not write.
PUNA_DEVICE Words<4> read(const Words<4>* from) {
  Words<4> words;
  asm("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "l"(from));
  return words;
}
PUNA_DEVICE Words<2> read(const Words<2>* from) {
  Words<2> words;
  asm("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "l"(from));
  return words;
}
PUNA_DEVICE uint32_t read(const uint32_t* from) {
  uint32_t word;
  asm("ld.global.nc.u32 %0, [%1];" : "=r"(word) : "l"(from));
  return word;
}
// The same, for what is read once and should leave the L1 cache to others.
PUNA_DEVICE Words<4> read_once(const Words<4>* from) {
  Words<4> words;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "l"(from));
  return words;
}

// A warp starts bringing whole Words<4> to the L2 cache.
PUNA_DEVICE void prefetch(const uint32_t* words, int count) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % kWarp != 0) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(words), "r"(4 * count));
#else
  for (int i = 16 * int(threadIdx.x % kWarp); i < count; i += 16 * kWarp) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(words + i));
  }
#endif
}

PUNA_DEVICE uint32_t shared_address(const void* address) {
  return uint32_t(__cvta_generic_to_shared(address));
}

// Starts a copy to shared memory. The data is there once the same thread has waited for it.
PUNA_DEVICE void start_copy(Words<4>* to, const Words<4>* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
#else
  *to = *from;
#endif
}
PUNA_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Lane 8i + r names row r of square i, of 8 by 8 halves in shared memory. Word i gets the halves
// 2 * member and the next of its row `quad` or, if transposed, of that column.
template <bool kTransposed>
PUNA_DEVICE Words<4> load_squares(const Words<4>* row) {
  Words<4> words;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return words;
}

// These two add the dot products of 16 rows with 8 columns. The lanes of a quad hold its column in
// `b`, its row in a[0] and a[2], and the row 8 further on in a[1] and a[3]. A lane's sums are those
// of its two rows with column 2 * member and the next.
PUNA_DEVICE void multiply_bytes(int (&sums)[4], Words<4> a, Words<2> b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  PUNA_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(b[i / 2]));
  }
#endif
}
PUNA_DEVICE void multiply_halves(float (&sums)[4], Words<4> a, Words<2> b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  PUNA_UNROLL
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }
#endif
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, Kernel::kResidentBlocks)
    enter(const __grid_constant__ typename Kernel::Arguments arguments) {
  Kernel::run(arguments);
}

template <class Kernel>
KernelAddress address_of() {
  return reinterpret_cast<KernelAddress>(&enter<Kernel>);
}

}  // namespace puna::cuda

#endif
