#pragma once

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
class Budget {
 public:
  static constexpr int64_t kSteps = 20'000'000;

  // `task` must be a literal.
  void renew(const char* task) {
    task_ = task;
    left_ = kSteps;
  }

  void spend(size_t steps) {
    left_ -= int64_t(steps);
    if (left_ < 0) refuse();
  }

 private:
  [[noreturn, gnu::cold]] void refuse() const {
    refuse_grammar(fmt::format("{} is past the work budget of {} steps", task_, kSteps));
  }

  const char* task_ = "compiling it";
  int64_t left_ = kSteps;
};

}  // namespace puna
