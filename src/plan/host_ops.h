#pragma once

#include "plan/host_memory.h"

// Ops that only copy or choose, and so have no vector form. Each makes one row.
namespace puna {

// Adds `scale` times a row of `up` times `down` to `out`, with the same bits on every CPU.
void add_low_rank_row(const LowRank& term, float scale, int row, std::span<float> out);

template <class T>
concept HostOp =
    std::is_constructible_v<std::variant<Gather, HostInput, SelectOutputs, Rearrange, Route>, T>;
// `kind` must be a HostOp.
void make_host_row(const OpKind& kind, const Step& step, std::span<const Matrix> inputs, int row,
                   std::span<float> out);
void route_row(const Route& op, std::span<const float> logits, std::span<float> out);

// The first and last stages of an IndexTopK; the back end scores the blocks in between. `scores`
// has one for each whole block up to `cell`, and is not read if all blocks fit the list.
void store_index_keys(const IndexTopK& op, const PageStore& pages, const SequenceRows& sequence,
                      const Matrix& keys);
void choose_blocks(const IndexTopK& op, int cell, const float* scores, std::span<float> out);

// The bias for a key that lies `offset` cells after the query.
inline float distance_bias(const std::vector<float>& biases, int offset) {
  const int reach = int(biases.size() / 2);
  return biases[std::clamp(offset, -reach, reach) + reach];
}

}  // namespace puna
