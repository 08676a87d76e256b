#pragma once

#include "plan/device.h"

namespace puna::cuda {

GpuList find_gpus();

}  // namespace puna::cuda
