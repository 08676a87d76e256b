#include "backends/cuda/driver.h"

namespace puna::cuda {

const Inventory& inventory() {
  static const Inventory none{.absence = "this Puna was built without the CUDA toolkit"};
  return none;
}

uint64_t free_memory(const Gpu& /*gpu*/) { return 0; }

std::unique_ptr<Queue> open_queue(const Gpu& /*gpu*/) { return nullptr; }

}  // namespace puna::cuda
