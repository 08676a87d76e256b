#pragma once

#include <atomic>
#include <cstdint>

namespace puna {

// What an engine has done, for any thread to read. They are up to date before an event is sent.
struct Counters {
  using Count = std::atomic<int64_t>;

  Count prompt_tokens = 0;  // that were computed, again after a pause too
  Count cached_tokens = 0;
  Count reply_tokens = 0;
  std::atomic<double> prompt_seconds = 0;
  std::atomic<double> reply_seconds = 0;
  Count drafts = 0;
  Count drafted_tokens = 0;
  Count accepted_tokens = 0;
  Count steps = 0;
  Count sequences_in_steps = 0;
  Count pauses = 0;
  Count longest_sequence = 0;

  // As things stand.
  Count running = 0;
  Count waiting = 0;
  Count busy_bytes = 0;
  Count held_bytes = 0;
};

}  // namespace puna
