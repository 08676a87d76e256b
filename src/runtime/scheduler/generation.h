#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "text/chat/reply/reply_part.h"
#include "text/sampling/sampler.h"

// What the scheduler is asked to compute, and the stream of events that answers it.
namespace puna {

struct ReplyRules;

// Which logprobs a reply comes with.
struct ScoreOptions {
  int alternatives = 0;         // top logprobs for each token
  bool of_prompt = false;       // the prompt's logprobs too
  bool after_sampling = false;  // from the sampler's distribution, not the model's
};

struct GenerateOptions {
  SamplerSettings sampler;
  std::vector<std::string> stops;
  std::optional<int> max_tokens;
  // Sees each new piece of text, and may give an offset in it at which the reply ends. Each choice
  // has its own copy.
  std::function<std::optional<size_t>(std::string_view)> find_cut;
  int context_size = 0;                     // 0, or a limit below the context's
  int choices = 1;                          // replies to each prompt, with consecutive seeds
  std::shared_ptr<const ReplyRules> rules;  // null for plain text
  std::optional<ScoreOptions> scores;
  bool show_control_tokens = false;
  // The reply is a text of its own, and so loses the space that the tokenizer puts before one.
  bool starts_text = false;
  std::vector<float>
      adapter_scales;  // one for each of the plan's adapters; none for their defaults
  bool reuses_prefixes = true;
  std::string owner;  // prefixes are shared only among requests with the same one
};

// A request is `refused` part way when it leaves no token to choose.
enum class Finish { end_token, stop_string, max_tokens, context_full, cancelled, refused, failed };

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;     // the prompt tokens that came from the prefix cache
  int reply_tokens = 0;      // an end token included
  int reasoning_tokens = 0;  // a part of reply_tokens
  int drafted_tokens = 0;    // draft tokens that were verified
  int accepted_tokens = 0;   // the draft tokens that were right
  double prompt_seconds = 0;
  double reply_seconds = 0;  // from the first token to the last
};

// What is new in one choice since its last event. `append` joins events into the whole reply.
struct Event {
  int choice = 0;
  std::vector<ReplyPart> pieces;
  std::vector<Token> tokens;  // as they were sampled
  std::vector<ScoredToken> scores;
  std::vector<ScoredToken> prompt_scores;  // in the first event, from the second token on
  std::vector<float> embedding;            // from an embedding or reranking model
  Usage usage;                             // so far
  std::optional<Finish> finish;            // in each choice's last event
  std::string detail;                      // the stop string that was met, or why it failed

  void append(const Event& next);
  // The text of all pieces of one kind.
  std::string text(ReplyPart::Kind kind = ReplyPart::Kind::text) const;
};

using CancelFlag = std::shared_ptr<const std::atomic<bool>>;

// A request to the scheduler. Choice c of prompt p has the number p * options.choices + c.
struct Generation {
  std::vector<std::vector<Token>> prompts;
  GenerateOptions options;
  CancelFlag cancel;  // may be null
  std::function<void(Event)> on_event;
  // These two are for a model that embeds.
  std::vector<std::vector<int>> token_types;  // for each prompt, as Feed::types
  int unpooled_tokens = 0;  // how many of a prompt's first are left out of pooling

  bool is_cancelled() const { return cancel && *cancel; }
};

// Throws unless the prompt leaves room for at least one token. An encoder's has its own context.
void check_prompt_size(size_t tokens, int context_size, bool has_encoder = false);

}  // namespace puna
