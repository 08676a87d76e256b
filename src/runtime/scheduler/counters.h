#pragma once

#include <atomic>
#include <cstdint>

namespace puna {

// A scheduler's statistics, for any thread to read. They are updated before an event is sent.
struct Counters {
  using Count = std::atomic<int64_t>;

  Count prompt_tokens = 0;  // prefilled, also again after a preemption
  Count cached_tokens = 0;
  Count reply_tokens = 0;
  std::atomic<double> prompt_seconds = 0;
  std::atomic<double> reply_seconds = 0;
  Count drafts = 0;
  Count drafted_tokens = 0;
  Count accepted_tokens = 0;
  Count steps = 0;
  Count sequences_in_steps = 0;
  Count preemptions = 0;
  Count longest_sequence = 0;

  // Gauges. Busy bytes are the KV cache of running jobs; held bytes include cached prefixes.
  Count running = 0;
  Count waiting = 0;
  Count busy_bytes = 0;
  Count held_bytes = 0;
};

}  // namespace puna
