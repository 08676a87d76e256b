#pragma once

#include "engine/counters.h"
#include "engine/pacer.h"
#include "engine/prefix_sharing.h"
#include "engine/speculator.h"

namespace puna {

struct BatcherOptions {
  int parallel = 1;
  bool paces_prompts = false;  // so that replies keep flowing; without it, steps are full
  SharingOptions sharing = {};
  DraftOptions drafts = {};
  Counters* counters = nullptr;
};

// Runs any number of generations together, a step at a time, over the context's one pool. When that
// is full, the latest wait or are paused. One thread uses it, and the arguments must outlive it.
class Batcher {
 public:
  Batcher(Context& context, const Tokenizer& tokenizer, const BatcherOptions& options);

  // Throws if the request cannot be run. Any thread may call it.
  std::list<Job> prepare(Generation request) const;
  void add(std::list<Job> jobs) { waiting_.splice(waiting_.end(), jobs); }

  bool is_idle() const { return waiting_.empty() && running_.empty(); }
  // Sends each job's events. It throws only what their receivers throw.
  void step();

 private:
  struct Chunk {
    Job* job;
    int tokens;
  };

  int replies() const;
  void admit();
  // False if no later job should start either.
  bool try_to_start(std::list<Job>::iterator job, double seconds);
  bool has_room(const Job& job, const PrefixSharing::Start& start);
  void pause(std::list<Job>::iterator job);
  std::vector<Chunk> choose_chunks();
  void add_prompt_chunks(std::vector<Chunk>& chunks);
  void compute();
  void run(std::span<const Chunk> chunks, std::span<const Feed> feeds, Role role);
  // False if there is nothing to check, or no room to.
  bool run_with_guesses();
  void count(std::span<const Chunk> chunks, double seconds);
  void add_choices(std::vector<Job> choices, Job& first);
  void report();

  Context& context_;
  const Tokenizer& tokenizer_;
  BatcherOptions options_;
  Counters own_counters_;
  Counters& counters_;
  Pacer pacer_;
  PrefixSharing sharing_;
  Speculator speculator_;
  std::list<Job> running_;  // the oldest first
  std::list<Job> waiting_;
};

}  // namespace puna
