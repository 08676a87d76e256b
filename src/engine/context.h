#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"
#include "cache/sequence.h"
#include "engine/footprint.h"
#include "plan/backend.h"

namespace puna {

// Tokens to add to a sequence, and for how many of the last of them logits are wanted.
struct Feed {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  int wanted = 1;
};

// Gets each feed's wanted logits in order. They last until it returns.
using LogitsSink = std::function<void(size_t feed, std::span<const float> logits)>;

// A model loaded and ready to compute, with one pool of pages for all its sequences. The model and
// its checkpoint must outlive it. One thread uses it at a time.
class Context {
 public:
  Context(const RecordedModel& model, const ContextOptions& options);

  int vocabulary_size() const { return plan_.result_width(); }
  int context_size() const { return footprint_.context_size; }
  const Footprint& footprint() const { return footprint_; }
  const Budget& budget() const { return budget_; }
  const cpu::Isa& isa() const { return isa_; }
  ThreadPool& pool() { return pool_; }

  Sequence new_sequence() { return Sequence(pages_); }

  // Computes the feeds together, in as many steps as it takes. It refuses them all, before any
  // work, if one does not fit. If it is cancelled, it returns false, and keeps the steps that
  // ended.
  bool decode(std::span<const Feed> feeds, const LogitsSink& sink,
              const std::atomic<bool>* cancel = nullptr);

 private:
  void admit(std::span<const Feed> feeds) const;
  bool run_step(std::span<const Feed> feeds, std::span<int> waiting, const LogitsSink& sink,
                const std::atomic<bool>* cancel);

  const Plan& plan_;
  cpu::Isa isa_;
  Footprint footprint_;
  Budget budget_;
  ThreadPool pool_;
  PagePool pages_;
  std::unique_ptr<Backend> backend_;
  Scratch logits_;
};

}  // namespace puna
