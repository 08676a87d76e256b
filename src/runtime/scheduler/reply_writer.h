#pragma once

#include <deque>

#include "runtime/scheduler/generation.h"
#include "text/chat/reply/reply_rules.h"
#include "text/chat/reply/reply_stream.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Turns one reply's logits into events: masks by the grammar, samples, detokenizes, matches stop
// strings and parses reasoning and tool calls. Its first two arguments must outlive it.
class ReplyWriter {
 public:
  ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int choice);

  // Samples a token, and adds its text and logprobs to `event`. Returns no token if the grammar is
  // complete and the model has no end token. `threads` may be null.
  std::optional<Token> add(std::span<const float> logits, std::span<const Token> history,
                           Event& event, ThreadPool* threads);
  // Flushes the text that was held back, such as the start of a possible stop string.
  void finish(Event& event);

 private:
  bool allows_only_the_end(std::span<const uint32_t> mask) const;
  // The next token of those that close the reasoning, once its budget is spent.
  std::optional<Token> take_forced(const Usage& usage);
  void write(Token token, Event& event);
  void emit(std::string_view text, Event& event);
  void release_scores(Event& event);

  const Tokenizer& tokenizer_;
  const GenerateOptions& options_;
  const ReplyRules& rules_;
  Sampler sampler_;
  std::optional<Matcher> matcher_;
  std::span<const Token> forced_;
  ReplyStream stream_;
  ReplyParser parser_;
  decltype(GenerateOptions::find_cut) find_cut_;
  bool is_cut_ = false;
  bool drop_space_;
  // A score waits for its token's text, so that a stop string takes both away.
  std::deque<std::pair<ScoredToken, size_t>> held_scores_;  // each with the bytes before it
  size_t bytes_pushed_ = 0;
};

}  // namespace puna
