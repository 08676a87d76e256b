#pragma once

#include "models/registry.h"

namespace puna {

// A summary of what a plan computes, apart from its matrices and the order of their columns. A
// folder and a faithful GGUF of it have equal summaries.
class PlanSummary {
 public:
  explicit PlanSummary(const RecordedModel& model);

  // Names the first step that differs by more than rounding, or returns nullopt.
  std::optional<std::string> difference_from(const PlanSummary& other) const;

 private:
  struct Step {
    std::string what;
    std::vector<double> facts;
  };

  void add_entry(const Plan& plan, const Entry& entry);

  std::vector<Step> steps_;
};

}  // namespace puna
