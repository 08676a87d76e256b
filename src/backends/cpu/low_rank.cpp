#include "backends/cpu/low_rank.h"

#include <algorithm>

#include "base/numbers.h"

namespace puna::cpu {
namespace {

constexpr int kLowRankRows = 12;

size_t token_bytes(const PanelMatrix& matrix) {
  return matrix.family->token_bytes(matrix.source->columns());
}

}  // namespace

void LowRankRunner::begin(std::span<const TokenInput* const> tokens,
                          std::span<const float* const> sources) {
  tokens_ = tokens;
  sources_ = sources;
  uses_.clear();
  rows_.clear();
  blocks_.clear();
  projected_bytes_ = 0;
}

LowRankRunner::Range LowRankRunner::add(const Weights& weights, int first_row, int rows) {
  const size_t first_use = uses_.size();
  for (const LowRank& term : weights.terms) {
    const size_t listed_at = rows_.size();
    for (int row = first_row; row < first_row + rows; ++row) {
      if (term.scale_for(*tokens_[row]) != 0) rows_.push_back(row);
    }
    const auto count = int(rows_.size() - listed_at);
    if (count == 0) continue;
    for (int first = 0; first < count; first += kLowRankRows)
      blocks_.push_back({uses_.size(), first});
    uses_.push_back({&term, &weights_[term.down], &weights_[term.up], first_row, listed_at, count,
                     projected_bytes_});
    projected_bytes_ += count * token_bytes(*uses_.back().up);
  }
  return {first_use, uses_.size()};
}

Activations LowRankRunner::projected(const Use& use, int first, int count) const {
  return use.up->family->tokens_in(projected_ + use.projected_at, use.rows, first, count);
}

void LowRankRunner::project_block(const Use& use, int first, Workspace& workspace) {
  const PanelMatrix& down = *use.down;
  const int columns = down.source->columns();
  const int count = std::min(kLowRankRows, use.rows - first);
  const int* rows = &rows_[use.listed_at + first];
  const Activations x = down.family->tokens_in(
      workspace.inputs.reserve<uint8_t>(count * token_bytes(down)), count, 0, count);
  const float* inputs[kLowRankRows];
  for (int i = 0; i < count; ++i) inputs[i] = sources_[rows[i]];
  down.family->prepare(inputs, columns, x);

  const size_t stride = size_t(down.panels) * kPanelRows;
  auto* sums = workspace.sums.reserve<float>(size_t{kLowRankRows} * kPanelRows);
  auto* ranks = workspace.ranks.reserve<float>(count * stride);
  for (int panel = 0; panel < down.panels; ++panel) {
    down.family->multiply(down.packed_panel(panel), columns, x, sums, nullptr);
    for (size_t i = 0; i < size_t(count); ++i) {
      const float scale = use.term->scale_for(*tokens_[rows[i]]);
      float* out = ranks + i * stride + size_t(panel) * kPanelRows;
      for (size_t j = 0; j < kPanelRows; ++j) out[j] = sums[i * kPanelRows + j] * scale;
    }
  }
  for (int i = 0; i < count; ++i) inputs[i] = ranks + i * stride;
  use.up->family->prepare(inputs, down.source->rows(), projected(use, first, count));
}

void LowRankRunner::project() {
  if (blocks_.empty()) return;
  projected_ = projected_memory_.reserve<uint8_t>(projected_bytes_);
  pool_.run(int(blocks_.size()), [&](int item, int thread) {
    project_block(uses_[blocks_[item].use], blocks_[item].first, workspaces_[thread]);
  });
}

void LowRankRunner::add_to_panel(Range range, int panel, float* sums, int thread) {
  for (const Use& use : std::span(uses_).subspan(range.first, range.end - range.first)) {
    const PanelMatrix& up = *use.up;
    auto* added = workspaces_[thread].sums.reserve<float>(size_t(use.rows) * kPanelRows);
    up.family->multiply(up.packed_panel(panel), up.source->columns(), projected(use, 0, use.rows),
                        added, nullptr);
    for (int i = 0; i < use.rows; ++i, added += kPanelRows) {
      float* __restrict out = sums + size_t(rows_[use.listed_at + i] - use.first_row) * kPanelRows;
      for (int j = 0; j < kPanelRows; ++j) out[j] += added[j];
    }
  }
}

}  // namespace puna::cpu
