#pragma once

#include <optional>

#include "text/sampling/row.h"

namespace puna::sampling {

// A token's place in a ranking.
struct Rank {
  double key = 0;
  int position = 0;

  // A higher key comes first, and a tie goes to the lower position.
  bool is_before(const Rank& other) const {
    return key > other.key || (key == other.key && position < other.position);
  }
};

// Finds where a sort of a row's tokens would be cut, without the sort: a histogram of the keys
// tells which bin the cut lies in, and only that bin is looked into further.
struct Ranking {
  Floats logits;
  // The key of a token is its logit or, if there is a centre, -|logit - centre|.
  std::optional<double> centre;
  Row keys;       // rounded to floats
  Extent extent;  // of the keys

  Rank rank_at(int position) const;
  // The last of the first `count` tokens.
  Rank last_of(size_t count) const;
  // The last of the fewest first tokens that have this share of the row's weight.
  Rank last_of_share(double share, Weighing weighing) const;
};

}  // namespace puna::sampling
