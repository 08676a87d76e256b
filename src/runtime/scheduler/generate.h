#pragma once

#include "runtime/scheduler/scheduler.h"

namespace puna {

// The callback and cancel flag of a caller that waits for one reply at a time.
struct Listener {
  std::function<void(const Event&)> on_event = {};
  CancelFlag cancel = {};
};

// Steps the scheduler until the reply is whole, and returns it. It throws if the reply fails. A
// model with an encoder reads the prompt there, and replies from its start token.
Event generate(Scheduler& scheduler, std::vector<Token> prompt, const GenerateOptions& options,
               const Listener& listener = {});

}  // namespace puna
