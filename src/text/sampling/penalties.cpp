#include "text/sampling/penalties.h"

#include <algorithm>
#include <unordered_map>

#include "base/portable_math.h"

namespace puna {
namespace {

std::span<const Token> last_tokens(std::span<const Token> tokens, int count) {
  return count < 0 ? tokens : tokens.last(std::min<size_t>(tokens.size(), count));
}

// Whether a breaker ends within tokens[at].
bool ends_breaker(std::span<const Token> tokens, size_t at, const SamplerSettings& settings,
                  const History& history) {
  if (!history.piece) return false;
  return std::ranges::any_of(settings.dry_breakers, [&](const std::string& breaker) {
    std::string text(history.piece(tokens[at]));
    const size_t enough = text.size() + breaker.size() - 1;
    for (size_t i = at; i > 0 && text.size() < enough; --i) {
      text.insert(0, history.piece(tokens[i - 1]));
    }
    return text.find(breaker, text.size() - std::min(text.size(), enough)) != std::string::npos;
  });
}

// For each distance d, the length of the longest suffix of `tokens` that also ends d tokens
// earlier. This is the Z-function of the reversed text.
std::vector<size_t> suffix_matches(std::span<const Token> tokens) {
  const auto back = tokens.rbegin();
  std::vector<size_t> lengths(tokens.size());
  for (size_t i = 1, left = 0, right = 0; i < tokens.size(); ++i) {
    size_t length = i < right ? std::min(right - i, lengths[i - left]) : 0;
    while (i + length < tokens.size() && back[ptrdiff_t(length)] == back[ptrdiff_t(i + length)]) {
      ++length;
    }
    lengths[i] = length;
    if (i + length > right) std::tie(left, right) = std::pair(i, i + length);
  }
  return lengths;
}

}  // namespace

void penalise_tokens(Candidates& candidates, const SamplerSettings& settings,
                     const History& history) {
  const double factor = settings.repeat_penalty;
  if (factor == 1 && settings.frequency_penalty == 0 && settings.presence_penalty == 0) return;
  const size_t reply_size = history.tokens.size() - history.prompt_size;
  const std::span<const Token> recent = last_tokens(
      factor == 1 ? history.tokens.last(reply_size) : history.tokens, settings.repeat_last_n);
  std::unordered_map<Token, int> times_in_reply;
  for (size_t i = 0; i < recent.size(); ++i) {
    times_in_reply[recent[i]] += recent.size() - i <= reply_size ? 1 : 0;
  }
  for (const auto& [token, times] : times_in_reply) {
    const double loss =
        times == 0 ? 0 : times * settings.frequency_penalty + settings.presence_penalty;
    candidates.change(
        token, [&](double logit) { return (logit < 0 ? logit * factor : logit / factor) - loss; });
  }
}

void penalise_sequences(Candidates& candidates, const SamplerSettings& settings,
                        const History& history) {
  const std::span<const Token> tokens = last_tokens(history.tokens, settings.dry_last_n);
  if (settings.dry_multiplier == 0 || tokens.empty()) return;
  const std::vector<size_t> matches = suffix_matches(tokens);
  const size_t longest = std::ranges::max(matches);
  size_t unbroken = 0;
  while (unbroken < longest &&
         !ends_breaker(tokens, tokens.size() - 1 - unbroken, settings, history)) {
    ++unbroken;
  }
  std::unordered_map<Token, size_t> repeated;  // by the token that would extend the repetition
  for (size_t distance = 1; distance < tokens.size(); ++distance) {
    const size_t length = std::min(matches[distance], unbroken);
    if (length == 0 || length < size_t(settings.dry_allowed_length)) continue;
    size_t& known = repeated[tokens[tokens.size() - distance]];
    known = std::max(known, length);
  }
  for (const auto& [token, length] : repeated) {
    if (ends_breaker({&token, 1}, 0, settings, history)) continue;
    const double growth =
        double(length - settings.dry_allowed_length) * portable::log(settings.dry_base);
    const double loss = settings.dry_multiplier * portable::exp(std::min(growth, 70.0));
    candidates.change(token, [&](double logit) { return logit - loss; });
  }
}

}  // namespace puna
