#include "backends/cuda/kernels/matmul.h"

namespace puna::cuda {

KernelAddress find_narrow_matmul(int layout) {
  return find_matmul<false>(layout, std::make_integer_sequence<int, kLayoutCount>());
}

}  // namespace puna::cuda
