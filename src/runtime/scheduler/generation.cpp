#include "runtime/scheduler/generation.h"

#include "base/error.h"

namespace puna {

void Event::append(const Event& next) {
  const auto extend = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  choice = next.choice;
  for (const ReplyPart& piece : next.pieces) add_reply_part(pieces, piece.kind, piece.text);
  extend(tokens, next.tokens);
  extend(scores, next.scores);
  extend(prompt_scores, next.prompt_scores);
  usage = next.usage;
  finish = next.finish;
  detail = next.detail;
}

std::string Event::text(ReplyPart::Kind kind) const {
  std::string all;
  for (const ReplyPart& piece : pieces) {
    if (piece.kind == kind) all += piece.text;
  }
  return all;
}

void check_prompt_size(size_t tokens, int context_size, bool has_encoder) {
  if (tokens == 0) fail("the prompt has no tokens, so there is nothing to continue");
  if (has_encoder && tokens > size_t(context_size)) {
    fail("the prompt has {} tokens, over the context of {}; raise -c, or shorten the prompt",
         tokens, context_size);
  }
  if (!has_encoder && tokens >= size_t(context_size)) {
    fail(
        "the prompt has {} tokens, and the context of {} must also hold a reply; raise -c, or "
        "shorten the prompt",
        tokens, context_size);
  }
}

}  // namespace puna
