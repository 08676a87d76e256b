#pragma once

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

// Stands in a sequence's tokens where the caller gave an input embedding in place of a token.
inline constexpr Token kEmbedded = -1;

// One sequence's share of a batch: the tokens to append to it.
struct Feed {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  int wanted = 1;                          // how many of the last tokens need a result
  std::span<const int> types = {};         // BERT's token types: none, or one for each token
  std::span<const float> embeddings = {};  // none, or a row for each token, all of them kEmbedded
  int to_follow = 0;  // tokens of the same prompt in later feeds, which count for Plan::long_after
  std::span<const uint8_t> left_out = {};  // none, or for each wanted result, 1 to skip it
};

// Receives each feed's wanted logits, or hidden states, in order. A row is valid during the call.
using ResultSink = std::function<void(size_t feed, std::span<const float> result)>;

struct DecodeOptions {
  Role role = Role::main;
  std::function<bool()> cancel = {};
  float* saved = nullptr;      // see Step::saved
  bool slides_windows = true;  // false if the caller frees the pages behind sliding windows
  bool caller_undoes = false;  // true if the caller rewinds the sequences of a failed step
  // The sink may be called for several feeds at once, on the pool's threads. A feed's rows still
  // come one at a time, in order.
  bool is_sink_parallel = false;
  // Called after the sink has had the batch's last result, with the seconds spent on the batch.
  std::function<void(double)> on_complete = [](double /*seconds*/) {};
};

// Splits a batch that is over the batch size: how many of each feed's `waiting` tokens go into the
// next step. Decoding feeds come first. With `whole`, no prompt is cut, and one that is over the
// `budget` has a step to itself.
std::vector<int> tokens_in_next_step(std::span<const int> waiting, int budget, bool whole = false);

// A model's weights on their devices, and one paged KV cache for all its sequences. The model and
// its checkpoint must outlive it. One thread uses it at a time. Once one of the model's files has
// changed on disk, every step throws, the one during which it changed too.
class Context {
 public:
  // Starts a thread pool of its own, unless `threads` is given.
  Context(const RecordedModel& model, const ContextOptions& options, ThreadPool* threads = nullptr);

  const RecordedModel& model() const { return model_; }
  const Plan& plan() const { return plan_; }
  int context_size() const { return footprint_.context_size; }
  const Footprint& footprint() const { return footprint_; }
  const Budget& budget() const { return budget_; }
  const std::string& isa() const { return isa_; }
  ThreadPool& pool() { return pool_; }
  // The pool for a sink's own use, or null while it is busy calling the sink for several feeds.
  ThreadPool* idle_pool() { return is_delivering_in_parallel_ ? nullptr : &pool_; }

  PagePool& pages() { return pages_; }
  const Backend& backend() const { return *backend_; }
  // `adapter_scales` has one for each of the plan's adapters, or none for their defaults.
  Sequence new_sequence(std::span<const float> adapter_scales = {});
  // Throws for a token that is outside the model's vocabulary.
  void check_tokens(std::span<const Token> tokens, Role role = Role::main) const;

  // The KV cache's peak size while these feeds are computed.
  uint64_t bytes_held_after(std::span<const Feed> feeds, Role role,
                            bool slides_windows = true) const;
  // Throws if the KV cache cannot grow to `needed` bytes.
  void require_room(uint64_t needed) const;

  // Computes the feeds as one batch, in as many steps as that takes. If one does not fit, it throws
  // before any work. If it is cancelled, it returns false, and the completed steps stay.
  bool decode(std::span<const Feed> feeds, const ResultSink& sink,
              const DecodeOptions& options = {});
  // As `decode`, but the last steps stay in flight, so that a pipelined back end can overlap them
  // with the next batch. Their tokens count as computed; their sequences must outlive them.
  bool submit(std::span<const Feed> feeds, const ResultSink& sink,
              const DecodeOptions& options = {});
  int steps_in_flight() const { return int(in_flight_.size()); }
  // Waits for the oldest steps and delivers their results, until at most `left` are in flight.
  void complete_steps(int left = 0);
  // Waits for all steps in flight, and drops their results.
  void abandon() noexcept;

  // Takes pooled rows, one for each of `adapter_scales`, through the model's dense layers or
  // classifier, if it has any.
  std::vector<float> apply_head(std::vector<float> pooled,
                                std::span<const std::span<const float>> adapter_scales);

  // Verifies draft tokens in one step, and slides no window. The sink fills in `accepted`: how many
  // of its feed's tokens each sequence keeps. The others are rolled back. The sink is parallel, as
  // DecodeOptions describes.
  void verify(std::span<const Feed> feeds, const ResultSink& sink, std::span<const int> accepted);
  // As `bytes_held_after`, for `verify`.
  uint64_t bytes_held_to_verify(std::span<const Feed> feeds) const;

  // The hidden state from which the MTP (multi-token prediction) head drafts the next token.
  std::vector<float> mtp_state(const Sequence& sequence) const;
  // Runs the MTP head on the last of `tokens`, after it has run on the others. They follow the
  // sequence, which does not change. Returns logits and the next state, or nothing if the KV cache
  // is full.
  std::span<const float> run_mtp_head(Sequence& sequence, std::span<const Token> tokens,
                                      std::span<const float> state);

 private:
  struct StepInFlight {
    ResultSink sink;
    bool is_sink_parallel = false;
    std::function<void(double)> on_complete = {};  // only in a batch's last step
    std::vector<size_t> output_feeds = {};         // the feed of each result row
    size_t width = 0;
    Scratch results = {};
    std::vector<std::pair<Sequence*, int>> sizes_before = {};

    void roll_back() const;
  };

  void check(const Feed& feed, Role role) const;
  void add_chunk(const Feed& feed, int first, int count, Step& step);
  std::span<const float> run(const Step& step);
  bool submit_step(std::span<const Feed> feeds, std::span<int> waiting, const ResultSink& sink,
                   const DecodeOptions& options);
  void deliver(StepInFlight& step);
  void complete_oldest(bool delivers);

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
  std::deque<StepInFlight> in_flight_;
  std::vector<Scratch> spare_results_;
  bool is_delivering_in_parallel_ = false;
  double busy_seconds_ = 0;  // since the last batch completed
};

}  // namespace puna
