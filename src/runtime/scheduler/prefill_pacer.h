#pragma once

namespace puna {

// Sizes prefill chunks by the timing of earlier steps, so that they do not stall the `replies` that
// are decoding. Work is in the units of Footprint::token_cost.
class PrefillPacer {
 public:
  // The prefill work that the next step may take. It is 0 when a decode-only step must be timed.
  double allowance(int replies) const;
  // How long the replies can wait for other work, such as reading the disk cache.
  double spare_seconds(int replies) const;
  void record(int replies, double prompt_work, double seconds);

 private:
  double seconds_for_work_ = 0;
  // These three describe the last decode-only step.
  double usual_seconds_ = 0;
  int usual_replies_ = 0;
  int steps_since_usual_ = 0;
};

}  // namespace puna
