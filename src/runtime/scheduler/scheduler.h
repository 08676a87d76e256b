#pragma once

#include "runtime/scheduler/counters.h"
#include "runtime/scheduler/pacer.h"
#include "runtime/scheduler/prefix_sharing.h"
#include "runtime/scheduler/speculator.h"

namespace puna {

struct SchedulerOptions {
  int parallel = 1;
  bool paces_prompts = false;  // so that replies keep flowing; without it, steps are full
  SharingOptions sharing = {};
  DraftOptions drafts = {};
  Counters* counters = nullptr;
};

// Runs any number of generations together, a step at a time, over the context's one pool. When that
// is full, the latest wait or are paused. One thread uses it, and the arguments must outlive it.
class Scheduler {
 public:
  Scheduler(Context& context, const Tokenizer& tokenizer, const SchedulerOptions& options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { context_.abandon(); }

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
    int end = 0;       // the sequence's size with it
    int position = 0;  // that the next logits follow
  };
  // A step whose logits have not been taken yet. A back end can have one for each of its stages.
  struct Flight {
    std::vector<Chunk> chunks;
    std::vector<std::vector<Job>> choices = {};  // that each chunk's last logits began
    int64_t steps = 0;                           // that the context has started, with this one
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
  // False if nothing can start before a flight has landed.
  bool start_flight();
  bool launch(std::vector<Chunk> chunks, std::span<const Feed> feeds, Role role);
  void land();
  bool is_in_flight(const Job& job) const;
  // False if there is nothing to check, or no room to.
  bool run_with_guesses();
  void count(std::span<const Chunk> chunks, double seconds);
  void add_choices(std::vector<Job> choices, Job& first);
  void report();

  Context& context_;
  const Tokenizer& tokenizer_;
  SchedulerOptions options_;
  Counters own_counters_;
  Counters& counters_;
  Pacer pacer_;
  PrefixSharing sharing_;
  Speculator speculator_;
  std::list<Job> running_;  // the oldest first
  std::list<Job> waiting_;
  std::deque<Flight> flights_;
  double unlanded_seconds_ = 0;  // spent on steps since the last one landed
};

}  // namespace puna
