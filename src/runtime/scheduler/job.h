#pragma once

#include <list>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/digest.h"
#include "runtime/context/pooling.h"
#include "runtime/scheduler/reply_writer.h"

namespace puna {

class DrafterEnsemble;
struct StoredTable;

// What the jobs of one request share.
struct SharedRequest {
  Generation generation;
  // A moving average of the time to sample one token, with its mask, logprobs and stop strings.
  double sampling_seconds = 0;
  int samples = 0;            // in that average
  std::mutex sampling_mutex;  // for changing those two, since jobs sample on several threads
};

// The scheduler's unit of work: one reply to generate, or one text to embed. A reply's progress is
// all in its tokens and its writer, so it can be preempted and resume with the same result.
class Job {
 public:
  // A prompt's first choice. It forks into the other choices once the prompt has been prefilled.
  Job(std::shared_ptr<SharedRequest> shared, size_t prompt, const Context& context,
      const Tokenizer& tokenizer);

  const Generation& request() const { return shared_->generation; }
  std::weak_ptr<const SharedRequest> shared_request() const { return shared_; }
  double sampling_seconds() const { return shared_->sampling_seconds; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  int choice() const { return event_.choice % request().options.choices; }  // among its prompt's
  int prompt_size() const { return event_.usage.prompt_tokens; }
  // The prompt, a decoder's start token, and the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  // How many of `tokens` are not in the KV cache yet.
  int to_compute() const { return int(tokens_.size()) - (sequence ? sequence->size() : 0); }
  // The most tokens that may yet be computed after `tokens`.
  int to_generate() const;
  // How many of the first tokens need no logits, and so may come from the prefix cache.
  int reusable() const;
  bool scores_prompt() const;
  bool has_replied() const { return event_.usage.reply_tokens > 0; }
  // Past its prefill. While its last token is in flight, it has none to compute.
  bool is_decoding() const { return has_replied() && to_compute() <= 1; }
  bool is_in_flight() const { return !batch.expired(); }
  bool is_finished() const { return event_.finish.has_value(); }

  // Starts or resumes on a cached prefix. Returns how many prompt tokens that newly saves.
  int start(const Sequence& prefix);
  // The next `count` tokens to compute, and which of their results the job needs.
  Feed feed(int count);
  // Takes the result for tokens()[position]: scores it, samples from it or pools it. At the
  // prompt's last logits, it returns one fork for all the other choices, if there are any. Jobs may
  // take their results at the same time. `threads`, if not null, share the work on the row.
  std::list<Job> take(int position, std::span<const float> result, ThreadPool* threads);
  // A fork stands for the choices that have not begun, so that those cost nothing while they wait.
  bool is_fork() const { return prompt_logits_ != nullptr; }
  bool will_fork() const { return choices_ > 1; }
  // Makes a fork the first of its choices, and samples a token. Returns the fork for the rest.
  std::list<Job> begin_choice(ThreadPool* threads);
  void count_drafts(int drafted, int accepted);
  void append_pooled(std::vector<float>& rows) { pooler().append_to(rows); }
  void finish_with_embedding(std::span<const float> embedding);
  void finish(Finish reason, std::string detail = {});
  // How many reply tokens the next event will hold.
  int unreported_tokens() const { return int(event_.tokens.size()); }
  // Sends an event, if anything has happened since the last one.
  void report();

  std::optional<Sequence> sequence;  // its KV cache; none while it waits
  std::weak_ptr<void> batch;         // the latest that it is in, which lives while it is in flight
  int64_t turn = 0;                  // waiting jobs are sorted by this
  std::shared_ptr<DrafterEnsemble> drafters;
  std::shared_ptr<StoredTable> continuations;

  // PrefixSharing keeps these.
  Digest root = {};  // of its prefix keys: the model, its adapters and the owner
  // Lengths at which all its state goes into the prefix cache. Each value lives until then.
  std::map<int, std::shared_ptr<void>> snapshots;
  std::weak_ptr<void> awaited_snapshot;  // another job's, from which this one will start
  int cached_size = 0;                   // how many of its tokens the prefix cache has been given

 private:
  using Logits = std::shared_ptr<const std::vector<float>>;

  Job(const Job& first, Logits prompt_logits);
  // Hands all choices but the first to a fork.
  std::list<Job> fork(Logits prompt_logits);
  // Runs `work`, and finishes the job with any error that it throws.
  void guarded(const std::function<void()>& work);
  void add_token(std::span<const float> logits, ThreadPool* threads);
  void count_sampling(double seconds);
  Pooler& pooler() { return pooler_ ? *pooler_ : pooler_.emplace(model_); }

  std::shared_ptr<SharedRequest> shared_;
  const RecordedModel& model_;
  const Tokenizer& tokenizer_;
  std::vector<Token> tokens_;
  int encoder_tokens_;
  int context_size_;
  int choices_;  // more than 1 until it has forked
  Logits prompt_logits_;
  std::optional<Clock::time_point> phase_start_;
  // These two may be large, so they are made at the first result.
  std::unique_ptr<ReplyWriter> writer_;
  std::optional<Pooler> pooler_;
  Event event_;
};

}  // namespace puna
