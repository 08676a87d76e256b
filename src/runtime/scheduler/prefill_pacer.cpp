#include "runtime/scheduler/prefill_pacer.h"

#include <algorithm>

namespace puna {
namespace {

// A reply should never wait for ten of its usual steps, on a noisy machine too.
constexpr double kUsualStepsInOne = 5;
constexpr int kMostStepsUntimed = 32;
// With no reply under way, a step still ends soon enough for a new request or a closed connection.
constexpr double kLoneStepSeconds = 1;
constexpr double kLeastLoneWork = 64;

}  // namespace

double PrefillPacer::allowance(int replies) const {
  const double rate = seconds_for_work_ > 0 ? 1 / seconds_for_work_ : 0;
  if (replies == 0) return std::max(kLeastLoneWork, kLoneStepSeconds * rate);
  const bool is_stale = replies >= 2 * usual_replies_ || 2 * replies <= usual_replies_ ||
                        steps_since_usual_ >= kMostStepsUntimed;
  return is_stale ? 0 : std::max(1.0, kUsualStepsInOne * usual_seconds_ * rate);
}

double PrefillPacer::spare_seconds(int replies) const {
  return replies == 0 ? kLoneStepSeconds : usual_seconds_;
}

void PrefillPacer::record(int replies, double prompt_work, double seconds) {
  if (prompt_work > 0) {
    seconds_for_work_ = seconds / prompt_work;
    ++steps_since_usual_;
    return;
  }
  // One step that something else has slowed should not count for much.
  constexpr double kMostGrowth = 1.25;
  usual_seconds_ =
      replies <= usual_replies_ ? std::min(seconds, kMostGrowth * usual_seconds_) : seconds;
  usual_replies_ = replies;
  steps_since_usual_ = 0;
}

}  // namespace puna
