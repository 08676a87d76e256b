#include "cuda/emulator/primitives.h"

// The same source that nvcc compiles.
#include "backends/cuda/kernels/narrow_matmul.cu"
#include "backends/cuda/kernels/others.cu"
#include "backends/cuda/kernels/wide_matmul.cu"
