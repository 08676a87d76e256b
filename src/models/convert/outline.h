#pragma once

#include "models/registry.h"

namespace puna {

// What a model computes, apart from its matrices and from the order of its columns. A folder and a
// true GGUF of it have the same outline.
class Outline {
 public:
  explicit Outline(const RecordedModel& model);

  // Names the first step that differs by more than rounding; none if none does.
  std::optional<std::string> difference_from(const Outline& other) const;

 private:
  struct Step {
    std::string what;
    std::vector<double> facts;
  };

  void add_entry(const Plan& plan, const Entry& entry);

  std::vector<Step> steps_;
};

}  // namespace puna
