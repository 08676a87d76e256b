#pragma once

#include "backends/cpu/isa.h"
#include "plan/device.h"

namespace puna::cpu {

// With no `isa`, the device calls choose_isa whenever it needs kernels.
std::unique_ptr<Device> make_device(std::optional<Isa> isa = {});

}  // namespace puna::cpu
