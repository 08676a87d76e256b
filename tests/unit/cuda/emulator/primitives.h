#pragma once

#include <cmath>

#include "backends/cuda/launch.h"
#include "cuda/emulator/threads.h"
#include "weights/quant/half.h"

// backends/cuda/kernels/primitives.h, for the host. One block runs at a time.
#define PUNA_DEVICE inline
#define PUNA_SHARED static
#define PUNA_UNROLL

namespace puna::cuda {

inline int thread_index() { return emulator::position.thread; }
inline int thread_count() { return emulator::position.threads; }
inline int block_index() { return emulator::position.block; }
inline int block_count() { return emulator::position.blocks; }
inline void barrier() { emulator::wait_for_block(); }

uint32_t shuffle(uint32_t value, int lane);
uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t choices);
int dot_bytes(uint32_t a, uint32_t b, int sum);

float widen_half(uint32_t low_bits);
uint32_t pack_halves(float low, float high);
inline float rough_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

template <class T>
T read(const T* from) {
  return *from;
}
inline Words<4> read_once(const Words<4>* from) { return *from; }
void prefetch(const uint32_t* words, int count);

void start_copy(Words<4>* to, const Words<4>* from);
void wait_for_copies();

Words<4> load_squares(const Words<4>* row, bool is_transposed);
template <bool kTransposed>
Words<4> load_squares(const Words<4>* row) {
  return load_squares(row, kTransposed);
}
void multiply_bytes(int (&sums)[4], Words<4> a, Words<2> b);
void multiply_halves(float (&sums)[4], Words<4> a, Words<2> b);

namespace emulator {
struct EmulatedKernel {
  int most_threads;
  size_t argument_bytes;
  void (*run)(const void* arguments);
};
// What a KernelAddress is here.
using Describe = EmulatedKernel (*)();
}  // namespace emulator

template <class Kernel>
KernelAddress address_of() {
  using Arguments = typename Kernel::Arguments;
  const emulator::Describe describe = [] {
    return emulator::EmulatedKernel{Kernel::kThreads, sizeof(Arguments), [](const void* arguments) {
                                      Kernel::run(*static_cast<const Arguments*>(arguments));
                                    }};
  };
  return reinterpret_cast<KernelAddress>(describe);
}

}  // namespace puna::cuda
