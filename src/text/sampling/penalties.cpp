#include "text/sampling/penalties.h"

#include <algorithm>
#include <bit>

#include "base/portable_math.h"

namespace puna {
namespace {

// A number for each of some tokens, 0 at first. It is filled from the whole history for every
// token sampled, and std::unordered_map would take several times as long.
class TokenNumbers {
 public:
  explicit TokenNumbers(size_t most_tokens) : slots_(std::bit_ceil(2 * most_tokens + 1)) {}

  size_t& operator[](Token token) {
    for (size_t hash = uint32_t(token) * sampling::kGoldenStep >> 32;; ++hash) {
      uint32_t& slot = slots_[hash & (slots_.size() - 1)];
      if (slot == 0) {
        entries_.emplace_back(token, 0);
        slot = uint32_t(entries_.size());
      }
      if (entries_[slot - 1].first == token) return entries_[slot - 1].second;
    }
  }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<uint32_t> slots_;  // 1 + an index into entries_, or 0 if the slot is free
  std::vector<std::pair<Token, size_t>> entries_;
};

std::span<const Token> last_tokens(std::span<const Token> tokens, int count) {
  return count < 0 ? tokens : tokens.last(std::min<size_t>(tokens.size(), count));
}

// How many tokens follow the last one within which a breaker ends, up to `most`.
size_t count_unbroken(std::span<const Token> tokens, size_t most, const StringFinder& breakers,
                      const History& history) {
  if (!history.piece) return most;
  size_t at = tokens.size() - most;
  // A breaker may begin in the tokens before those.
  for (size_t bytes = 0; at > 0 && bytes < breakers.longest();) {
    bytes += history.piece(tokens[--at]).size();
  }
  size_t unbroken = most;
  for (StringFinder::Progress progress = 0; at < tokens.size(); ++at) {
    if (breakers.read(history.piece(tokens[at]), progress)) unbroken = tokens.size() - 1 - at;
  }
  return std::min(most, unbroken);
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
  TokenNumbers times_in_reply(recent.size());
  for (size_t i = 0; i < recent.size(); ++i) {
    times_in_reply[recent[i]] += recent.size() - i <= reply_size ? 1 : 0;
  }
  for (const auto& [token, times] : times_in_reply) {
    const double loss =
        times == 0 ? 0 : double(times) * settings.frequency_penalty + settings.presence_penalty;
    candidates.change(
        token, [&](double logit) { return (logit < 0 ? logit * factor : logit / factor) - loss; });
  }
}

void penalise_sequences(Candidates& candidates, const SamplerSettings& settings,
                        const StringFinder& breakers, const History& history) {
  const std::span<const Token> tokens = last_tokens(history.tokens, settings.dry_last_n);
  if (settings.dry_multiplier == 0 || tokens.empty()) return;
  const std::vector<size_t> matches = suffix_matches(tokens);
  const size_t unbroken = count_unbroken(tokens, std::ranges::max(matches), breakers, history);
  TokenNumbers repeated(tokens.size());  // by the token that would extend the repetition
  for (size_t distance = 1; distance < tokens.size(); ++distance) {
    const size_t length = std::min(matches[distance], unbroken);
    if (length == 0 || length < size_t(settings.dry_allowed_length)) continue;
    size_t& known = repeated[tokens[tokens.size() - distance]];
    known = std::max(known, length);
  }
  for (const auto& [token, length] : repeated) {
    if (count_unbroken({&token, 1}, 1, breakers, history) == 0) continue;
    const double growth =
        double(length - settings.dry_allowed_length) * portable::log(settings.dry_base);
    const double loss = settings.dry_multiplier * portable::exp(std::min(growth, 70.0));
    candidates.change(token, [&](double logit) { return logit - loss; });
  }
}

}  // namespace puna
