#pragma once

#include <map>

#include "base/clock.h"
#include "base/digest.h"
#include "models/registry.h"
#include "runtime/kv_cache/sequence.h"
#include "runtime/scheduler/reply_writer.h"

namespace puna {

class Guesser;

// One choice of a request, from the queue to its last event. All its progress is in its tokens and
// its writer, so it can give up its sequence and go on later with the same result.
class Job {
 public:
  // A prompt's first choice, which stands for all of them until the prompt has been computed.
  Job(std::shared_ptr<const Generation> request, size_t prompt, const RecordedModel& model,
      const Tokenizer& tokenizer, int context_size);

  const Generation& request() const { return *request_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  int choice() const { return event_.choice % request_->options.choices; }  // of its prompt
  int prompt_size() const { return event_.usage.prompt_tokens; }
  // The prompt, an encoder's start token, and the reply so far.
  std::span<const Token> tokens() const { return tokens_; }
  int to_compute() const { return int(tokens_.size()) - (sequence ? sequence->size() : 0); }
  // The most that may be computed after those.
  int to_generate() const;
  // How many of the first tokens need no logits, and so may come from a cache.
  int reusable() const;
  bool scores_prompt() const;
  bool has_replied() const { return event_.usage.reply_tokens > 0; }
  bool is_finished() const { return event_.finish.has_value(); }

  // Returns how many of the prompt's tokens count as cached from now on.
  int start(const Sequence& from);
  // Takes the logits that follow tokens()[position]. The prompt's last give the other choices.
  std::vector<Job> take(int position, std::span<const float> logits);
  void count_guesses(int drafted, int accepted);
  void finish(Finish reason, std::string detail = {});
  // Sends what has happened since the last time, if anything has.
  void report();

  std::optional<Sequence> sequence;
  std::shared_ptr<Guesser> guesser;
  Digest root = {};
  // Sizes at which the whole state goes into the cache. Each lives until it has been reached.
  std::map<int, std::shared_ptr<void>> marks;
  std::weak_ptr<void> awaited;  // another job's mark
  int kept = 0;                 // how many of its tokens the cache has been given

 private:
  Job(const Job& first, int choice);
  void add_token(std::span<const float> logits);

  std::shared_ptr<const Generation> request_;
  const Tokenizer& tokenizer_;
  std::vector<Token> tokens_;
  int encoder_tokens_;
  int context_size_;
  int choices_ = 1;  // that it stands for
  std::optional<Clock::time_point> phase_start_;
  std::unique_ptr<ReplyWriter> writer_;  // from the first token on, since it may be large
  Event event_;
};

}  // namespace puna
