#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"

namespace puna {

namespace cuda {
struct Gpu;
}

struct KernelCheck {
  std::string name;
  bool passed = false;
  std::string detail = {};
};

// Runs every kernel on random data of odd shapes, and compares its bits with the reference's.
std::vector<KernelCheck> check_kernels(const cpu::Kernels& kernels, ThreadPool& pool,
                                       uint64_t seed);

// The same for a GPU, after its primitives. Its results must be near the reference's, and have the
// same bits in another batch. The quick form runs each kernel, on fewer shapes.
enum class Depth { quick, full };
std::vector<KernelCheck> check_kernels(const cuda::Gpu& gpu, ThreadPool& pool, uint64_t seed,
                                       Depth depth);

}  // namespace puna
