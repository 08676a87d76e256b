#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "text/sampling/ranking.h"

namespace puna {

struct Candidate {
  Token token;
  double logit;
  double probability = 0;  // set only by `Candidates::list_with_probabilities`
};

// Ties go to the lower id.
inline bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

// The `count` likeliest tokens of a row of logits, in order, less any at minus infinity or NaN. It
// reads the row once, at about the speed of the cache if `count` is up to a hundred.
std::vector<Candidate> likeliest_tokens(std::span<const float> logits, size_t count);

struct Softmax {
  double highest = 0;  // of the logits
  double total = 1;    // of exp(logit - highest)
  double entropy = 0;

  double logprob(double logit) const;
};

// The tokens that may still be sampled. They are a row of float logits in order of id, with a
// temperature that divides them all: first the whole vocabulary, and a shorter row once most are
// removed. A logit that a function takes or returns has been divided by the temperature.
// If no token is left, the functions that need one throw a Refusal.
class Candidates {
 public:
  // Starts from the whole vocabulary. The logits are copied only if they change, so they must
  // outlive their use here. `threads`, if given, share the work on a long row.
  void reset(std::span<const float> logits, ThreadPool* threads = nullptr);
  // Starts from the given tokens only.
  void assign(std::vector<Candidate> list);

  // Whether no logit is NaN or plus infinity. The functions below require that.
  bool are_numbers() { return extent().is_finite; }
  size_t size() { return extent().count; }
  Softmax softmax();
  double deviation();  // the standard deviation of the logits
  // How many logits are no more than `gap` below the highest.
  size_t count_within(double gap);
  double logit_of(Token token);
  std::vector<Candidate> likeliest(size_t count);
  // In order of id, or the likeliest first after top-k or top-p. A long list is slow to build.
  std::vector<Candidate> list();
  std::vector<Candidate> list_with_probabilities();
  // The winner of a Race with this key.
  Token draw(uint64_t key);

  // Maps one token's logit, unless the token is already removed. Minus infinity removes it.
  void change(Token token, const std::function<double(double logit)>& new_logit);
  void divide_by(double temperature);

  // `allowed` is a token bitmask.
  void keep_allowed(std::span<const uint32_t> allowed);
  void keep_likeliest(size_t count);
  void remove_likeliest(size_t count);
  // Keeps the logits that are no more than `gap` below the highest, but `at_least` tokens.
  void keep_within(double gap, size_t at_least);
  // Keeps the fewest tokens whose probabilities add up to `mass`, which is below 1: the likeliest,
  // or those whose surprise is nearest to the entropy. These too keep `at_least` tokens.
  void keep_likeliest_mass(double mass, size_t at_least);
  void keep_typical_mass(double mass, size_t at_least);

 private:
  // A cut by top-p or typical sampling. It is put off until something needs the tokens that it
  // leaves, since a draw can mostly do without them.
  struct MassCut {
    double mass;
    size_t at_least;
    sampling::Weighing weighing;
    std::optional<double> centre;  // as for a Ranking
  };

  // `row`, `position_of` and `extent` first make any cut that was put off.
  sampling::Row row();
  Token token_at(size_t position) const {
    return tokens_.empty() ? Token(position) : tokens_[position];
  }
  std::optional<size_t> position_of(Token token);
  const sampling::Extent& extent();

  // Throws if no token is left, and shortens the row if few are. Returns the weights' formula.
  sampling::Weighing prepare();
  sampling::Ranking ranking_by(std::optional<double> centre);
  float lowest_within(double gap);
  Token race(uint64_t key);

  // Calls write(part, first, out) for each part of the row, and makes what it writes the new row.
  void rewrite(const std::function<void(sampling::Floats, size_t, float*)>& write);
  // `keys` is null if the logits are the keys.
  void keep_keys_between(const float* keys, float low, float high);
  // Keeps the tokens up to and including `last`, or else those after it.
  void cut(const sampling::Ranking& ranking, sampling::Rank last, bool keeps_first = true);
  void make_pending_cut();
  // Whether the cut is sure to keep the token. It takes one pass, where the cut takes several.
  bool would_keep(const MassCut& mass_cut, Token token);
  // Leaves only the tokens at these positions, which are in rising order.
  void shorten(std::span<const int> positions);

  bool is_borrowed_ = false;  // the row is borrowed_, not own_
  std::span<const float> borrowed_;
  std::vector<float> own_;     // filled up to whole groups with removed tokens
  std::vector<Token> tokens_;  // the id at each position; empty while the position is the id
  double temperature_ = 1;
  std::optional<MassCut> pending_cut_;
  std::optional<sampling::Extent> extent_;  // of the row, until it changes
  bool is_ranked_ = false;                  // `list` is to put the likeliest first
  ThreadPool* threads_ = nullptr;
  std::vector<float> nearness_;  // the keys of typical sampling
};

}  // namespace puna
