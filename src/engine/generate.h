#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/context.h"
#include "sampling/sampler.h"
#include "tokenizer/tokenizer.h"

namespace puna {

struct GenerateOptions {
  SamplerSettings sampler;
  std::vector<std::string> stops;
  std::optional<int> max_tokens;
  bool show_control_tokens = false;
  // The reply is a text of its own, and so loses the space that the tokenizer puts before one.
  bool starts_text = false;
  bool keeps_checkpoint = false;  // for a next turn, where the model cannot simply go back
  std::function<void(std::string_view)> on_text;
  const std::atomic<bool>* cancel = nullptr;
};

enum class Finish { end_token, stop_string, max_tokens, context_full, cancelled };

struct Reply {
  std::string text;
  std::vector<Token> tokens;  // all that were sampled, an end token included
  Finish finish = Finish::cancelled;
  int prompt_tokens = 0;
  int cached_tokens = 0;  // of the prompt's, those that were not computed again
  double prompt_seconds = 0;
  double reply_seconds = 0;  // from the first token to the last
};

// Throws unless the prompt leaves room for at least one token. An encoder's has its own context.
void check_prompt_size(size_t tokens, int context_size, bool has_encoder = false);

// Continues `prompt`. What `sequence` already holds of it is not computed again. A model
// with an encoder reads the prompt there, and replies from its start token.
Reply generate(Context& context, Sequence& sequence, const Tokenizer& tokenizer,
               std::span<const Token> prompt, const GenerateOptions& options);

}  // namespace puna
