#include "runtime/speculation/ngram_drafter.h"

#include <algorithm>
#include <utility>

#include "runtime/speculation/grammar_guide.h"

namespace puna {
namespace {

constexpr int kPlacesFromEachIndex = 24;
constexpr int kLongestMatch = 32;
constexpr int kSureCopy = 6;  // tokens of a match
constexpr int kLongestEdit = 12;

// The prior chance of acceptance, for a match of at least each length.
constexpr std::array kLengths = {1, 2, 3, 4, 6, 10, 20};
constexpr std::array kChanceByLength = {0.12, 0.28, 0.45, 0.6, 0.75, 0.87, 0.95};

int match_length(std::span<const Token> tokens, int place) {
  int length = 0;
  while (length < std::min(place, kLongestMatch) &&
         tokens[place - 1 - length] == tokens[tokens.size() - 1 - length])
    ++length;
  return length;
}

struct Match {
  int place = 0;
  int length = 0;
  bool resumes_copy = false;

  int rank() const { return 2 * length + (resumes_copy ? 5 : 0); }
};

}  // namespace

uint64_t NgramDrafter::Index::key_before(std::span<const Token> tokens, size_t place) const {
  uint64_t key = 0;
  for (size_t i = place - std::min<size_t>(place, length); i < place; ++i)
    key = key * 0x9E3779B97F4A7C15 + uint64_t(tokens[i]) + 1;
  return key;
}

void NgramDrafter::Index::extend(std::span<const Token> tokens) {
  for (size_t place = earlier.size(); place < tokens.size(); ++place) {
    earlier.push_back(std::exchange(latest[key_before(tokens, place)], int(place)));
  }
}

void NgramDrafter::Index::collect(std::span<const Token> tokens, std::vector<int>& places) const {
  const auto found = latest.find(key_before(tokens, tokens.size()));
  int place = found == latest.end() ? 0 : found->second;
  for (int i = 0; i < kPlacesFromEachIndex && place > 0; ++i, place = earlier[place])
    places.push_back(place);
}

std::optional<DraftToken> NgramDrafter::propose(const DraftText& draft) {
  const std::span<const Token> tokens = draft.tokens;
  const auto size = int(tokens.size());
  places_.clear();
  for (Index& index : indices_) {
    index.extend(draft.verified());
    index.collect(tokens, places_);
  }
  // A text that repeats itself closely copies from its own draft tokens.
  for (int place = size - draft.drafted; place < size; ++place) places_.push_back(place);
  const int since = size - copied_to_;
  const bool was_copying = source_ > 0 && since <= kLongestMatch + kLongestEdit;
  const int last_resumed = std::min(size - 1, source_ + since + kLongestEdit);
  for (int place = source_; was_copying && place <= last_resumed; ++place) places_.push_back(place);

  Match best;
  Match rival;  // the best with another token
  for (const int place : places_) {
    const Match match{place, match_length(tokens, place),
                      was_copying && place >= source_ && place <= last_resumed};
    if (match.length == 0 || match.rank() <= rival.rank()) continue;
    if (draft.guide != nullptr && !draft.guide->allows(tokens[place])) continue;
    const bool agrees = best.length > 0 && tokens[place] == tokens[best.place];
    if (match.rank() > best.rank()) {
      if (!agrees) rival = best;
      best = match;
    } else if (!agrees) {
      rival = match;
    }
  }
  if (best.length == 0) return std::nullopt;
  if (draft.drafted == 0 && best.length >= kSureCopy) {
    source_ = best.place;
    copied_to_ = size;
  }

  const auto step = int(std::ranges::upper_bound(kLengths, best.length) - kLengths.begin()) - 1;
  const bool is_narrow = draft.guide != nullptr && draft.guide->is_narrow();
  const bool is_contested = rival.rank() == best.rank();
  const bool is_backed = best.resumes_copy || is_narrow;
  const double chance =
      std::max(kChanceByLength[step], is_backed ? 0.75 : 0) * (is_contested ? 0.6 : 1);
  return DraftToken{
      tokens[best.place],
      step << 3 | int(is_narrow) << 2 | int(best.resumes_copy) << 1 | int(is_contested), chance};
}

}  // namespace puna
