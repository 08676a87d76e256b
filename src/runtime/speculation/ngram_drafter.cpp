#include "runtime/speculation/ngram_drafter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/speculation/grammar_guide.h"

namespace puna {
namespace {

constexpr int kPlacesFromEachIndex = 24;

// A prior chance of acceptance, fitted to recorded replies.
struct Prior {
  double in_prose;
  double in_copy;  // in a reply that is all copied

  double at(double copied_share) const { return std::lerp(in_prose, in_copy, copied_share); }
};

// For a match of at least each length.
constexpr std::array kLengths = {1, 2, 3, 4, 6, 10, 20};
constexpr std::array<Prior, kLengths.size()> kChanceByLength = {
    {{0.12, 0.4}, {0.3, 0.7}, {0.4, 0.8}, {0.42, 0.85}, {0.42, 0.9}, {0.45, 0.94}, {0.8, 0.98}}};
constexpr Prior kResumedChance = {0.05, 0.75};
constexpr double kNarrowChance = 0.75;
constexpr double kContestedShare = 0.45;

// The categories of proposals that are no plain match. Those of matches are not negative.
enum EditCategory { kReplacementStarts = -4, kReplacementGoesOn, kAfterEditedWord, kPassageEnds };
constexpr Prior kReplacementChance = {0.05, 0.95};
constexpr Prior kRestOfReplacementChance = {0.8, 0.99};
constexpr Prior kAfterWordChance = {0.1, 0.65};
constexpr Prior kPassageEndChance = {0.25, 0.8};

// These are in tokens.
constexpr int kLongestNewWord = 6;
constexpr int kRunBeforeEdit = 4;  // the shortest copy that is expected to go on after an edit
constexpr int kCopiedRun = 4;      // from which a token counts as copied
constexpr double kShareWindow = 12;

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

NgramDrafter::Match NgramDrafter::best_match(const DraftText& draft, const CopyTracker& copy) {
  const std::span<const Token> tokens = draft.tokens;
  const auto size = int(tokens.size());
  places_.clear();
  if (copy.place > 0 && copy.replaced == 0) places_.push_back(copy.place);
  for (Index& index : indices_) {
    index.extend(draft.verified());
    index.collect(tokens, places_);
  }
  // A text that repeats itself closely copies from its own draft tokens.
  for (int place = size - draft.drafted; place < size; ++place) places_.push_back(place);
  const bool may_resume = copy.edit && copy.edit->run >= kRunBeforeEdit;
  const int first_resumed = may_resume ? copy.edit->source : size;
  const int last_resumed = may_resume ? copy.last_resumption(tokens) : 0;
  for (int place = first_resumed; place <= last_resumed; ++place) places_.push_back(place);

  Match best;
  Match rival;  // the best with another token
  for (const int place : places_) {
    const Match match{place,
                      std::max(match_length(tokens, place), place == copy.place ? copy.run : 0),
                      place >= first_resumed && place <= last_resumed};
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
  best.is_contested = rival.rank() == best.rank();
  return best;
}

DraftToken NgramDrafter::continuing(const DraftText& draft, const Match& match) const {
  const Token token = draft.tokens[match.place];
  const auto step = int(std::ranges::upper_bound(kLengths, match.length) - kLengths.begin()) - 1;
  const bool is_narrow = draft.guide != nullptr && draft.guide->is_narrow();
  const double chance = std::max({kChanceByLength[step].at(copied_share_),
                                  match.resumes_copy ? kResumedChance.at(copied_share_) : 0,
                                  is_narrow ? kNarrowChance : 0}) *
                        (match.is_contested ? kContestedShare : 1);
  if (chance > kPassageEndChance.at(copied_share_) && ends_passage(draft.tokens, match.place))
    return {token, kPassageEnds, kPassageEndChance.at(copied_share_)};
  return {token,
          step << 3 | int(is_narrow) << 2 | int(match.resumes_copy) << 1 | int(match.is_contested),
          chance};
}

// A copy often stops at a blank line, or at a control token.
bool NgramDrafter::ends_passage(std::span<const Token> tokens, int place) const {
  const std::string_view piece = tokenizer_.piece(tokens[place]);
  return tokenizer_.is_control(tokens[place]) || piece.find("\n\n") != piece.npos ||
         (piece.ends_with('\n') && place + 1 < std::ssize(tokens) &&
          tokenizer_.piece(tokens[place + 1]).starts_with('\n'));
}

// Brings both trackers to the end of the draft.
void NgramDrafter::follow(const DraftText& draft) {
  const size_t verified = draft.verified().size();
  if (verified_ == 0) verified_ = verified - 1;  // the prompt copies nothing
  for (; verified_ < verified; ++verified_) {
    const DraftText text{draft.tokens.first(verified_ + 1)};
    verified_copy_.follow(text, words_);
    copied_share_ += ((verified_copy_.run >= kCopiedRun ? 1 : 0) - copied_share_) / kShareWindow;
    if (verified_copy_.run >= kLongestMatch) continue;
    const Match match = best_match(text, verified_copy_);
    verified_copy_.offer(match.place, match.length);
  }
  if (draft.drafted == 0) {
    draft_copy_ = verified_copy_;
  } else {
    draft_copy_.follow(draft, words_);
  }
}

std::optional<DraftToken> NgramDrafter::propose(const DraftText& draft) {
  follow(draft);
  CopyTracker& copy = draft_copy_;
  const Match match = best_match(draft, copy);
  copy.offer(match.place, match.length);
  const auto is_allowed = [&](Token token) {
    return draft.guide == nullptr || draft.guide->allows(token);
  };

  const auto* replacement = copy.place > 0 ? words_.at(draft.verified(), copy.place) : nullptr;
  if (replacement != nullptr && copy.replaced < std::ssize(replacement->tokens) &&
      is_allowed(replacement->tokens[copy.replaced])) {
    const Token token = replacement->tokens[copy.replaced];
    if (copy.replaced > 0)
      return DraftToken{token, kReplacementGoesOn, kRestOfReplacementChance.at(copied_share_)};
    return DraftToken{token, kReplacementStarts, kReplacementChance.at(copied_share_)};
  }
  // Most edits change one word, so once the new word seems complete, the source goes on after it.
  if (copy.edit && copy.edit->run >= kRunBeforeEdit && !match.resumes_copy) {
    const auto written = draft.tokens.subspan(copy.edit->written);
    const auto splits = [&](Token left, Token right) { return !words_.joins(left, right); };
    const int next = copy.after_edited_word(draft.tokens, words_);
    if (written.size() <= kLongestNewWord && next < std::ssize(draft.tokens) &&
        std::ranges::adjacent_find(written, splits) == written.end() &&
        (match.length == 0 || splits(written.back(), draft.tokens[match.place])) &&
        is_allowed(draft.tokens[next])) {
      return DraftToken{draft.tokens[next], kAfterEditedWord, kAfterWordChance.at(copied_share_)};
    }
  }
  if (match.length == 0) return std::nullopt;
  return continuing(draft, match);
}

}  // namespace puna
