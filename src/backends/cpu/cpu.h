#pragma once

#include "backends/cpu/isa.h"
#include "plan/device.h"

namespace puna::cpu {

// With no `isa`, the device calls choose_isa whenever it needs kernels.
std::unique_ptr<Device> make_device(std::optional<Isa> isa = {});

// Vector kernels that give the reference back end's bits, whether a matrix is packed within the
// budget or read from its file. The plan and the pool must outlive the result.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                      const LoadOptions& options = {});

}  // namespace puna::cpu
