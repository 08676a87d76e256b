#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "text/chat/reply/reply_part.h"
#include "text/sampling/sampler.h"

// The one request for text, and the one stream of events that answers it.
namespace puna {

struct ReplyRules;

struct ScoreOptions {
  int alternatives = 0;
  bool of_prompt = false;       // as well as of the reply
  bool after_sampling = false;  // in place of the model's own distribution
};

struct GenerateOptions {
  SamplerSettings sampler;
  std::vector<std::string> stops;
  std::optional<int> max_tokens;
  // Gets each new text, and may say where in it the reply is cut. Each choice has its own copy.
  std::function<std::optional<size_t>(std::string_view)> find_cut;
  int context_size = 0;                     // if less than the context's own
  int choices = 1;                          // of each prompt, each with the next seed
  std::shared_ptr<const ReplyRules> rules;  // null for plain text
  std::optional<ScoreOptions> scores;
  bool show_control_tokens = false;
  // The reply is a text of its own, and so loses the space that the tokenizer puts before one.
  bool starts_text = false;
  std::vector<float> adapter_scales;  // one for each of the plan's adapters; none for their own
  bool reuses_prefixes = true;
  std::string owner;  // prefixes are shared only among requests with the same one
};

// A request is `refused` part way when it leaves no token to choose.
enum class Finish { end_token, stop_string, max_tokens, context_full, cancelled, refused, failed };

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;     // of the prompt's, those that were not computed for it
  int reply_tokens = 0;      // an end token included
  int reasoning_tokens = 0;  // of those
  int drafted_tokens = 0;    // guesses that were checked
  int accepted_tokens = 0;   // of those
  double prompt_seconds = 0;
  double reply_seconds = 0;  // from the first token to the last
};

// What is new in one choice. All its events, joined, are one too.
struct Event {
  int choice = 0;
  std::vector<ReplyPart> pieces;
  std::vector<Token> tokens;  // as they were sampled
  std::vector<ScoredToken> scores;
  std::vector<ScoredToken>
      prompt_scores;             // from its second token on; they come with the first event
  Usage usage;                   // so far
  std::optional<Finish> finish;  // in each choice's last event
  std::string detail;            // the stop string that was met, or why it failed

  void append(const Event& next);
  // All the pieces of one kind.
  std::string text(ReplyPart::Kind kind = ReplyPart::Kind::text) const;
};

using CancelFlag = std::shared_ptr<const std::atomic<bool>>;

// Choices are numbered on through the prompts.
struct Generation {
  std::vector<std::vector<Token>> prompts;
  GenerateOptions options;
  CancelFlag cancel;  // may be null
  std::function<void(Event)> on_event;

  bool is_cancelled() const { return cancel && *cancel; }
};

// Throws unless the prompt leaves room for at least one token. An encoder's has its own context.
void check_prompt_size(size_t tokens, int context_size, bool has_encoder = false);

}  // namespace puna
