#pragma once

#include <deque>

#include "chat/reply_stream.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace puna {

// One choice's way from logits to events. Its first two arguments must outlive it.
class ReplyWriter {
 public:
  ReplyWriter(const Tokenizer& tokenizer, const GenerateOptions& options, int choice);

  // Samples a token, and adds to `event` all that follows from it.
  Token add(std::span<const float> logits, std::span<const Token> history, Event& event);
  // Adds what was held back.
  void finish(Event& event);

 private:
  void write(Token token, Event& event);
  void emit(std::string_view text, Event& event);
  void release_scores(Event& event);

  const Tokenizer& tokenizer_;
  const GenerateOptions& options_;
  Sampler sampler_;
  ReplyStream stream_;
  decltype(GenerateOptions::find_cut) find_cut_;
  bool is_cut_ = false;
  bool drop_space_;
  size_t written_ = 0;
  // A score waits for its token's text, so that a stop string takes both away.
  std::deque<std::pair<ScoredToken, size_t>> held_scores_;  // each with the bytes before it
  size_t bytes_pushed_ = 0;
};

}  // namespace puna
