#pragma once

#include "plan/device.h"

namespace puna {

struct KernelCheck {
  std::string name;
  bool passed = false;
  std::string detail = {};
};

// The quick self-test still runs each kernel, but on fewer shapes.
enum class Depth { quick, full };

// Runs every kernel on random data of odd shapes, and compares with the reference back end. The CPU
// must give its bits. A GPU must come near them, and give the same bits in another batch.
std::vector<KernelCheck> check_kernels(const Device& device, ThreadPool& pool, uint64_t seed,
                                       Depth depth = Depth::full);

// Throws unless a GPU passes the quick self-test. A pass is remembered in Puna's cache folder,
// under the device's identity. The CPU is not checked.
void require_right_results(const Device& device, ThreadPool& pool);

}  // namespace puna
