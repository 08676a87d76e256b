#pragma once

namespace puna {

// Learns from the steps so far how much prompt the next one can take without holding up the replies
// that are under way. Work is in the units of Footprint::token_cost.
class Pacer {
 public:
  // Zero when it needs to time a step of these replies alone.
  double allowance(int replies) const;
  // How long they can wait for anything else.
  double spare_seconds(int replies) const;
  void record(int replies, double prompt_work, double seconds);

 private:
  double seconds_for_work_ = 0;
  // Of the last step that had no prompt in it.
  double usual_seconds_ = 0;
  int usual_replies_ = 0;
  int steps_since_usual_ = 0;
};

}  // namespace puna
