#include "backends/devices/registry.h"

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"

namespace puna {

std::span<const GpuBackend> gpu_backends() {
  static constexpr GpuBackend kBackends[] = {
      {"cuda", cuda::find_gpus},
  };
  return kBackends;
}

const Device& cpu_device() {
  static const std::unique_ptr<Device> device = cpu::make_device();
  return *device;
}

std::vector<std::unique_ptr<Device>> cpu_variants() {
  std::vector<std::unique_ptr<Device>> devices;
  for (const cpu::Isa& isa : cpu::available_isas()) devices.push_back(cpu::make_device(isa));
  return devices;
}

}  // namespace puna
