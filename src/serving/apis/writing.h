#pragma once

#include "serving/requests/completion.h"

// Writers for the parts of responses that several APIs share.
namespace puna::serving {

std::string random_id(std::string_view prefix);
std::string rfc3339(std::time_t time);
bool is_utf8(std::string_view bytes);

// A token that is only part of a character is spelled as OpenAI does: "bytes:\xe2\x80".
std::string token_text(const Tokenizer& tokenizer, Token token);
OrderedJson token_bytes(const Tokenizer& tokenizer, Token token);
// A list of {id, token, logprob, bytes, top_logprobs}. With `as_probabilities`, prob and top_probs.
OrderedJson scores_json(const Tokenizer& tokenizer, std::span<const ScoredToken> scores,
                        bool as_probabilities = false);

// llama-server's `timings`.
OrderedJson timings_json(const Usage& usage);

// Whether the reply ended at max_tokens or at the end of the context.
bool is_cut(const Event& reply);
bool has_calls(const Event& reply);
// OpenAI's `finish_reason`, which is null until the last event.
OrderedJson finish_reason(const Event& reply);
OrderedJson usage_json(const Usage& usage);

struct ToolCall {
  std::string name;
  std::string arguments;

  // The arguments as JSON, or nothing if the call was cut short.
  std::optional<OrderedJson> parsed() const;
};
std::vector<ToolCall> calls_of(const Event& reply);
// Nine letters and digits, since Mistral's templates take no others back.
std::string new_call_id();

}  // namespace puna::serving
