#pragma once

#include "plan/device.h"

// The devices that this build can run on. Code above backends/ learns of them here alone.
namespace puna {

// Runs with the fastest instruction set, or the one that PUNA_ISA names.
const Device& cpu_device();
// A device for each instruction set that this CPU has, from the slowest to the fastest. The first
// is the scalar reference.
std::vector<std::unique_ptr<Device>> cpu_variants();

struct GpuBackend {
  std::string_view name;  // the start of its devices' names
  GpuList (*find_gpus)();
};
// In order of preference.
std::span<const GpuBackend> gpu_backends();

}  // namespace puna
