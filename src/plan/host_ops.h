#pragma once

#include "plan/host_memory.h"

// Ops that only copy or choose, and so have no vector form. Each makes one row.
namespace puna {

// Adds `scale` times a row of the term's product to `out`. Only its own arithmetic sets the bits.
void add_low_rank_row(const LowRank& term, float scale, int row, std::span<float> out);

void gather_row(const Gather& op, const TokenInput& input, std::span<float> out);
void rearrange_row(const Rearrange& op, std::span<const Matrix> inputs, int row, float* out);
void route_row(const Route& op, std::span<const float> logits, std::span<float> out);

// The two ends of an IndexTopK. `scores` has one for each whole block up to the token's `cell`, but
// is not read while they all fit the list.
void store_index_keys(const IndexTopK& op, const PageStore& pages, const SequenceRows& sequence,
                      const Matrix& keys);
void choose_blocks(const IndexTopK& op, int cell, const float* scores, std::span<float> out);

// The bias for a key that lies `offset` cells after the query.
inline float distance_bias(const std::vector<float>& biases, int offset) {
  const int reach = int(biases.size() / 2);
  return biases[std::clamp(offset, -reach, reach) + reach];
}

}  // namespace puna
