#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace puna {

[[noreturn]] inline void refuse_grammar(std::string_view reason) {
  throw Refusal(fmt::format("the grammar is too complex: {}. Simplify it", reason));
}

// Limits the work on one grammar task. It counts steps of about one hash look-up, not time, so that
// a refusal does not depend on the machine.
class WorkBudget {
 public:
  static constexpr int64_t kSteps = 20'000'000;
  static constexpr int64_t kSchemaSteps = 40'000'000;

  // `task` must be a literal.
  void renew(const char* task) {
    task_ = task;
    left_ = kSteps;
  }

  void spend(size_t steps) {
    left_ -= int64_t(steps);
    if (left_ < 0 || (cancel_ != nullptr && *cancel_)) refuse();
  }
  int64_t left() const { return left_; }

  // Makes `spend` throw once `cancel` is set. It must be cleared, with null, before the flag ends.
  void heed(const std::atomic<bool>* cancel) { cancel_ = cancel; }

  // A grammar's JSON schemas also share kSchemaSteps, for work that adds nothing to the grammar.
  void spend_on_schemas(int64_t steps) {
    left_for_schemas_ -= steps;
    spend(0);
  }
  int64_t left_for_schemas() const { return left_for_schemas_; }

  // A budget of `steps` for a trial in another grammar. `end_trial` charges this one for it.
  WorkBudget start_trial(int64_t steps) const {
    WorkBudget trial = *this;
    trial.left_ = steps;
    return trial;
  }
  void end_trial(const WorkBudget& trial, int64_t steps) {
    spend_on_schemas(left_for_schemas_ - trial.left_for_schemas_ + steps - trial.left_);
  }

 private:
  [[noreturn, gnu::cold]] void refuse() const {
    if (left_ >= 0) throw Refusal("the request was cancelled");
    refuse_grammar(fmt::format("{} is past the work budget of {} steps", task_, kSteps));
  }

  const char* task_ = "compiling it";
  int64_t left_ = kSteps;
  int64_t left_for_schemas_ = kSchemaSteps;
  const std::atomic<bool>* cancel_ = nullptr;
};

}  // namespace puna
