#include "serving/catalog/adapter_scales.h"

namespace puna::serving {

std::vector<float> AdapterScales::get(const Plan& plan) const {
  const std::lock_guard lock(mutex_);
  return plan.adapter_scales(scales_);
}

void AdapterScales::set(std::vector<float> scales) {
  const std::lock_guard lock(mutex_);
  scales_ = std::move(scales);
}

}  // namespace puna::serving
