#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/thread_pool.h"
#include "plan/backend.h"
#include "runtime/kv_cache/sequence.h"
#include "runtime/placement/footprint.h"

namespace puna {

// Stands among a sequence's tokens for an embedding that was given in place of one.
inline constexpr Token kEmbedded = -1;

// Tokens to add to a sequence, and for how many of the last of them a result is wanted.
struct Feed {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  int wanted = 1;
  std::span<const int> types = {};         // none, or one for each token
  std::span<const float> embeddings = {};  // none, or a row for each token, all of them kEmbedded
  int to_follow = 0;  // tokens of the same text that a later feed will bring, for Plan::long_after
  std::span<const uint8_t> left_out = {};  // none, or for each wanted result, 1 to pass over it
};

// Gets each feed's wanted logits, or hidden states, in order. They last until it returns.
using ResultSink = std::function<void(size_t feed, std::span<const float> result)>;

struct DecodeOptions {
  Role role = Role::main;
  std::function<bool()> cancel = {};
  float* saved = nullptr;      // as Step::saved
  bool slides_windows = true;  // if not, the caller does
  bool caller_undoes = false;  // a step that fails or is cancelled, which else is taken back
};

// A model loaded and ready to compute, with one pool of pages for all its sequences. The model and
// its checkpoint must outlive it. One thread uses it at a time.
class Context {
 public:
  // With `threads`, it starts none of its own.
  Context(const RecordedModel& model, const ContextOptions& options, ThreadPool* threads = nullptr);

  const RecordedModel& model() const { return model_; }
  const Plan& plan() const { return plan_; }
  int context_size() const { return footprint_.context_size; }
  const Footprint& footprint() const { return footprint_; }
  const Budget& budget() const { return budget_; }
  const std::string& isa() const { return isa_; }
  ThreadPool& pool() { return pool_; }

  PagePool& pages() { return pages_; }
  const Backend& backend() const { return *backend_; }
  // With a scale for each of the plan's adapters, or else with their own.
  Sequence new_sequence(std::span<const float> adapter_scales = {});

  // The most that the pool will hold while it computes these.
  uint64_t bytes_held_after(std::span<const Feed> feeds, Role role,
                            bool slides_windows = true) const;
  // Throws if the pool cannot hold that much.
  void require_room(uint64_t needed) const;

  // Computes the feeds together, in as many steps as it takes. It refuses them all, before any
  // work, if one does not fit. If it is cancelled, it returns false, and keeps the steps that
  // ended.
  bool decode(std::span<const Feed> feeds, const ResultSink& sink,
              const DecodeOptions& options = {});
  // The same, but it leaves the last steps under way, so that a back end of several stages can
  // overlap them with later ones. Their sequences count as computed, and must last until `finish`.
  bool start(std::span<const Feed> feeds, const ResultSink& sink,
             const DecodeOptions& options = {});
  int64_t steps_started() const { return steps_started_; }
  // Hands out the results of the first so many steps.
  void finish(int64_t steps);
  // Waits for all steps, and drops their results.
  void abandon() noexcept;

  // Takes rows through the plan's head. The result lasts until the next call of either function.
  // With adapters, `sequences` has the one that each row comes from.
  std::span<const float> run_head(std::span<const float> embeddings,
                                  std::span<const Sequence> sequences = {});

  // Computes feeds of guesses, which continue their sequences and fit one step, and slides no
  // window. After the sink has had the results, each sequence keeps as many of its feed's tokens as
  // `kept` says.
  void try_out(std::span<const Feed> feeds, const ResultSink& sink, std::span<const int> kept);
  // As `bytes_held_after`, for that.
  uint64_t bytes_held_to_try_out(std::span<const Feed> feeds) const;

  // These two are for a plan with a draft entry. `tokens` would follow the sequence, which stays as
  // it is. The entry takes the last of them, and must have taken the others. Empty if there is no
  // room.
  std::vector<float> draft_state(const Sequence& sequence) const;
  std::span<const float> run_draft_head(Sequence& sequence, std::span<const Token> tokens,
                                        std::span<const float> state);

 private:
  struct StartedStep {
    ResultSink sink;
    std::vector<size_t> output_feeds = {};
    size_t width = 0;
    Scratch results = {};
    std::vector<std::pair<Sequence*, int>> sizes_before = {};

    void take_back() const;
  };

  void finish_oldest(bool hands_out);
  void check(const Feed& feed, Role role) const;
  void add_chunk(const Feed& feed, int first, int count, Step& step);
  std::span<const float> run(const Step& step, bool& finished);
  bool start_step(std::span<const Feed> feeds, std::span<int> waiting, const ResultSink& sink,
                  const DecodeOptions& options);

  const RecordedModel& model_;
  const Plan& plan_;
  std::string isa_;
  Footprint footprint_;
  Budget budget_;
  std::unique_ptr<ThreadPool> own_pool_;
  ThreadPool& pool_;
  std::unique_ptr<Backend> backend_;
  PagePool pages_;
  Scratch results_;
  Scratch saved_;
  std::deque<StartedStep> under_way_;
  std::vector<Scratch> spare_results_;
  int64_t steps_started_ = 0;
};

}  // namespace puna
