#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"

namespace puna {

struct KernelCheck {
  std::string name;
  bool passed = false;
};

// Runs every kernel on random data of odd shapes, and compares its bits with the reference's.
std::vector<KernelCheck> check_kernels(const cpu::Kernels& kernels, ThreadPool& pool,
                                       uint64_t seed);

}  // namespace puna
