#pragma once

#include <mutex>

#include "plan/plan.h"

namespace puna::serving {

// The scales that a model's adapters have for a request that chooses none. Any thread may use it.
class AdapterScales {
 public:
  std::vector<float> get(const Plan& plan) const;
  void set(std::vector<float> scales);

 private:
  mutable std::mutex mutex_;
  std::vector<float> scales_;  // empty until they are set
};

}  // namespace puna::serving
