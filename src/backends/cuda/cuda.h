#pragma once

#include "backends/cuda/weights.h"

namespace puna::cuda {

GpuList find_gpus();

// The rest is for the CUDA device in device.cpp. plan/device.h documents each function.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Gpu& gpu, ThreadPool& pool,
                                      std::shared_ptr<WeightStore> store);
uint64_t working_bytes(const Plan& plan, const Gpu& gpu, int tokens, int context_size);

// Compares each warp primitive with what the PTX ISA says of it.
std::vector<std::pair<std::string, bool>> check_primitives(const Gpu& gpu, uint64_t seed);

}  // namespace puna::cuda
