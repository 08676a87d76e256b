#pragma once

#include <list>

#include "runtime/scheduler/counters.h"
#include "runtime/scheduler/prefill_pacer.h"
#include "runtime/scheduler/prefix_sharing.h"
#include "runtime/scheduler/speculator.h"

namespace puna {

struct SchedulerOptions {
  int parallel = 1;            // slots: the most replies that run at once
  bool paces_prompts = false;  // keeps prefill chunks short, so that running replies keep flowing
  SharingOptions sharing = {};
  DraftOptions drafts = {};
  Counters* counters = nullptr;
};

// Continuous batching of one context's jobs, replies and embeddings alike. Each `step` admits
// waiting jobs, schedules a batch of decode tokens and prefill chunks, and sends events. When the
// KV cache is full, the newest job is preempted. One thread uses it; its arguments must outlive it.
class Scheduler {
 public:
  Scheduler(Context& context, const Tokenizer& tokenizer, const SchedulerOptions& options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { context_.abandon(); }

  // Makes a job for each prompt, or throws if the request cannot be run. Any thread may call it.
  std::list<Job> prepare(Generation request) const;
  void add(std::list<Job> jobs);
  bool is_idle() const { return waiting_.empty() && running_.empty(); }
  // A failure ends the jobs that it hits, so this throws only what an `on_event` throws.
  void step();

 private:
  // One job's tokens in a batch.
  struct Chunk {
    Job* job;
    int tokens;
    int end = 0;                // the sequence's length with these tokens
    int position = 0;           // of the token whose result comes next
    std::list<Job> forks = {};  // for the other choices, if this chunk ends their prompt
  };

  int decoding_jobs() const;

  int slots_held(const Generation& request) const;
  // Whether sampling for `slots` choices of the job's request would hold up other replies.
  bool samples_too_long(const Job& job, int slots) const;

  void reclaim_slots();
  void admit();
  bool has_free_slot(const Job& job) const;
  // Whether this step has time to sample for the job too.
  bool has_time_for(const Job& job) const;
  bool has_room(const Job& job, const PrefixSharing::Start& start);
  // Starts the job on its longest cached prefix, unless it should wait for a longer one. Returns
  // false if the job lacks room or time, so that later jobs keep waiting too.
  bool give_cached_prefix(Job& job, double seconds);
  // Moves `next` past its waiting job, which runs if `give_prefix` starts it. A fork first becomes
  // one choice, and samples a token. Returns false if `give_prefix` does.
  bool start_next(std::list<Job>::iterator& next, const std::function<bool(Job&)>& give_prefix);
  void preempt(std::list<Job>::iterator job);

  std::vector<Chunk> schedule();
  void add_prefill_chunks(std::vector<Chunk>& chunks);
  void compute();
  // Returns false if nothing can be submitted until a step in flight has completed.
  bool submit_next_batch();
  bool submit(std::vector<Chunk> chunks, std::span<const Feed> feeds, Role role);
  // Returns false if there are no draft tokens, or no room for them.
  bool draft_and_verify();

  void count(std::span<const Chunk> chunks, double seconds, int draft_tokens = 0);
  void add_forks(Chunk& chunk);
  void finish_embeddings();
  void report();

  Context& context_;
  const Tokenizer& tokenizer_;
  SchedulerOptions options_;
  Counters own_counters_;
  Counters& counters_;
  PrefillPacer pacer_;
  PrefixSharing sharing_;
  Speculator speculator_;
  double forking_seconds_ = 0;     // that this step has spent on the first tokens of forks
  std::list<Job> running_;         // the oldest first
  std::list<Job> waiting_;         // the next to be admitted first
  bool queue_has_events_ = false;  // a waiting job may have tokens or an ending to report
  std::vector<std::weak_ptr<const SharedRequest>> requests_;  // those of all the jobs
};

}  // namespace puna
