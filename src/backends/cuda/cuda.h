#pragma once

#include "backends/cuda/weights.h"
#include "plan/backend.h"

namespace puna::cuda {

// It gives the same bits for any batch, and results within rounding of the reference's. The plan,
// the GPU and the pool must outlive it. With no store, it makes one.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Gpu& gpu, ThreadPool& pool,
                                      std::shared_ptr<WeightStore> store = nullptr);

// The most that such a back end takes beside its weights and pages. It throws Unsupported if the
// plan is past a limit of the kernels.
uint64_t working_bytes(const Plan& plan, const Gpu& gpu, int tokens, int context_size);

// The best of a few copies within the GPU, in bytes read or written each second; 0 with no room.
double measure_bandwidth(const Gpu& gpu);

// Each of the primitives that the kernels are built on, and whether it does what the PTX ISA says.
std::vector<std::pair<std::string, bool>> check_primitives(const Gpu& gpu, uint64_t seed);

}  // namespace puna::cuda
