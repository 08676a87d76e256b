#include "serving/apis/writing.h"

#include <fmt/chrono.h>

#include <cmath>
#include <random>

#include "base/utf8.h"

namespace puna::serving {

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string rfc3339(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

bool is_utf8(std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(first_character(bytes).size)) {
    if (first_character(bytes).code < 0) return false;
  }
  return true;
}

std::string token_text(const Tokenizer& tokenizer, Token token) {
  const std::string_view piece = tokenizer.piece(token);
  if (is_utf8(piece)) return std::string(piece);
  std::string text = "bytes:";
  for (const char byte : piece) text += fmt::format("\\x{:02x}", uint8_t(byte));
  return text;
}

OrderedJson token_bytes(const Tokenizer& tokenizer, Token token) {
  const std::string_view piece = tokenizer.piece(token);
  return std::vector<uint8_t>(piece.begin(), piece.end());
}

OrderedJson scores_json(const Tokenizer& tokenizer, std::span<const ScoredToken> scores,
                        bool as_probabilities) {
  const auto entry = [&](const TokenScore& score) {
    return OrderedJson{{"id", score.token},
                       {"token", token_text(tokenizer, score.token)},
                       {as_probabilities ? "prob" : "logprob",
                        as_probabilities ? std::exp(score.logprob) : score.logprob},
                       {"bytes", token_bytes(tokenizer, score.token)}};
  };
  OrderedJson list = OrderedJson::array();
  for (const ScoredToken& score : scores) {
    OrderedJson& top =
        list.emplace_back(entry(score))[as_probabilities ? "top_probs" : "top_logprobs"];
    top = OrderedJson::array();
    for (const TokenScore& other : score.likeliest) top.push_back(entry(other));
  }
  return list;
}

OrderedJson timings_json(const Usage& usage) {
  OrderedJson timings = {{"cache_n", usage.cached_tokens}};
  const auto add = [&](const std::string& phase, int tokens, int timed, double seconds) {
    timings[phase + "_n"] = tokens;
    timings[phase + "_ms"] = seconds * 1000;
    timings[phase + "_per_token_ms"] = timed > 0 ? seconds * 1000 / timed : 0;
    timings[phase + "_per_second"] = timed > 0 && seconds > 0 ? timed / seconds : 0;
  };
  const int computed = usage.prompt_tokens - usage.cached_tokens;
  add("prompt", computed, computed, usage.prompt_seconds);
  // The first token comes from the prefill, so the reply's time does not cover it.
  add("predicted", usage.reply_tokens, usage.reply_tokens - 1, usage.reply_seconds);
  timings["draft_n"] = usage.drafted_tokens;
  timings["draft_n_accepted"] = usage.accepted_tokens;
  return timings;
}

bool is_cut(const Event& reply) {
  return reply.finish == Finish::max_tokens || reply.finish == Finish::context_full;
}

bool has_calls(const Event& reply) {
  return std::ranges::count(reply.pieces, ReplyPart::Kind::call, &ReplyPart::kind) > 0;
}

OrderedJson finish_reason(const Event& reply) {
  if (!reply.finish) return nullptr;
  if (is_cut(reply)) return "length";
  return reply.finish == Finish::end_token && has_calls(reply) ? "tool_calls" : "stop";
}

OrderedJson usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.reply_tokens},
          {"total_tokens", usage.prompt_tokens + usage.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

std::optional<OrderedJson> ToolCall::parsed() const {
  try {
    return parse_ordered_json(arguments, "");
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<ToolCall> calls_of(const Event& reply) {
  std::vector<ToolCall> calls;
  for (const ReplyPart& piece : reply.pieces) {
    if (piece.kind == ReplyPart::Kind::call) calls.push_back({piece.text, ""});
    if (piece.kind == ReplyPart::Kind::arguments) calls.back().arguments += piece.text;
  }
  return calls;
}

std::string new_call_id() { return random_id("").substr(0, 9); }

}  // namespace puna::serving
