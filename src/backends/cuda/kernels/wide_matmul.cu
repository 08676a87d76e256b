#include "backends/cuda/kernels/matmul.h"

namespace puna::cuda {

KernelAddress find_wide_matmul(int layout) {
  return find_matmul<true>(layout, std::make_integer_sequence<int, kLayoutCount>());
}

}  // namespace puna::cuda
