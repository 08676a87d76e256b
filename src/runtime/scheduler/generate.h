#pragma once

#include "runtime/scheduler/scheduler.h"

namespace puna {

// For a caller that waits for one reply at a time.
struct Listener {
  std::function<void(const Event&)> on_event = {};
  CancelFlag cancel = {};
};

// Continues `prompt`, and returns the events joined. It throws if the reply fails. A model with an
// encoder reads the prompt there, and replies from its start token.
Event generate(Scheduler& scheduler, std::vector<Token> prompt, const GenerateOptions& options,
               const Listener& listener = {});

}  // namespace puna
