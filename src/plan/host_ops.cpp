#include "plan/host_ops.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

// The indices of the highest scores, highest first. Ties go to the lowest index.
std::vector<int> best_of(std::span<const float> scores, int count) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, int(order.size()));
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int a, int b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
  });
  order.resize(count);
  return order;
}

std::vector<float> expert_scores(const Route& op, std::span<const float> logits) {
  const double highest = *std::max_element(logits.begin(), logits.end());
  std::vector<float> scores;
  double total = 0;
  for (const double logit : logits) {
    total += scores.emplace_back(
        float(op.sigmoid ? 1 / (1 + portable::exp(-logit)) : portable::exp(logit - highest)));
  }
  if (!op.sigmoid) {
    for (float& score : scores) score = float(score / total);
  }
  return scores;
}

void keep_best_groups(const Route& op, std::vector<float>& ranks) {
  const size_t size = ranks.size() / op.groups;
  std::vector<float> group_ranks(op.groups);
  for (size_t group = 0; group < group_ranks.size(); ++group) {
    const auto members = std::span(ranks).subspan(group * size, size);
    for (const int i : best_of(members, op.group_top)) group_ranks[group] += members[i];
  }
  const std::vector<int> order = best_of(group_ranks, op.groups);
  for (const int group : std::span(order).subspan(op.groups_used)) {
    std::fill_n(&ranks[group * size], size, -INFINITY);
  }
}

void gather_row(const Gather& op, const TokenInput& input, std::span<float> out) {
  if (!op.row_of && input.embedding != nullptr) {
    std::copy_n(input.embedding, out.size(), out.begin());
    return;
  }
  const int row = op.row_of ? op.row_of(input) : input.token;
  if (row < 0 || row >= op.table.rows()) {
    fail("tensor {} has {} rows, but the input needs row {}", quote(op.table.name), op.table.rows(),
         row);
  }
  std::vector<uint8_t> buffer;
  op.table.format->decode(op.table.read_rows(row, 1, buffer), out);
  for (float& value : out) value *= op.table.factor;
  for (const LowRank& term : op.terms) {
    if (const float scale = term.scale_for(input); scale != 0)
      add_low_rank_row(term, scale, row, out);
  }
  for (float& value : out) value *= op.scale;
}

void rearrange_row(const Rearrange& op, std::span<const Matrix> inputs, int row, float* out) {
  for (const auto& [input, first, count, times] : op.runs) {
    const float* from = inputs[input].row(row) + first;
    if (count == 1) {
      out = std::fill_n(out, times, *from);
    } else {
      for (int i = 0; i < times; ++i) out = std::copy_n(from, count, out);
    }
  }
}

}  // namespace

void add_low_rank_row(const LowRank& term, float scale, int row, std::span<float> out) {
  std::vector<uint8_t> buffer;
  std::vector<float> shares(term.up.columns());
  term.up.format->decode(term.up.read_rows(row, 1, buffer), shares);
  std::vector<float> down(out.size());
  std::vector<float> sums(out.size());
  for (size_t k = 0; k < shares.size(); ++k) {
    term.down.format->decode(term.down.read_rows(int(k), 1, buffer), down);
    const float share = shares[k] * scale;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += share * down[i];
  }
  for (size_t i = 0; i < sums.size(); ++i) out[i] += sums[i];
}

void make_host_row(const OpKind& kind, const Step& step, std::span<const Matrix> inputs, int row,
                   std::span<float> out) {
  if (const auto* op = std::get_if<Gather>(&kind)) return gather_row(*op, step.tokens[row], out);
  if (const auto* op = std::get_if<HostInput>(&kind)) return op->fill(step.tokens[row], out);
  if (const auto* op = std::get_if<Rearrange>(&kind))
    return rearrange_row(*op, inputs, row, out.data());
  if (const auto* op = std::get_if<Route>(&kind)) return route_row(*op, inputs[0][row], out);
  PUNA_ASSERT(std::holds_alternative<SelectOutputs>(kind));
  std::copy_n(inputs[0].row(step.outputs[row]), out.size(), out.begin());
}

void route_row(const Route& op, std::span<const float> logits, std::span<float> out) {
  const std::vector<float> scores = expert_scores(op, logits);
  std::vector<float> ranks = scores;
  for (size_t i = 0; i < op.bias.size(); ++i) ranks[i] += op.bias[i];
  if (!std::all_of(ranks.begin(), ranks.end(), [](float rank) { return std::isfinite(rank); })) {
    // A NaN or an infinity gives no ranking. NaN weights carry the fault to the logits.
    std::fill(std::fill_n(out.begin(), op.used, 0.0F), out.end(), NAN);
    return;
  }
  if (op.groups_used < op.groups) keep_best_groups(op, ranks);
  const std::vector<int> chosen = best_of(ranks, op.used);
  float total = 1e-20F;  // not 0, since every sigmoid may be
  for (const int expert : chosen) total += scores[expert];
  for (int slot = 0; slot < op.used; ++slot) {
    const int expert = chosen[slot];
    out[slot] = float(expert);
    out[op.used + slot] = scores[expert] / (op.normalise ? total : 1) * op.scale *
                          (op.expert_scales.empty() ? 1 : op.expert_scales[expert]);
  }
}

void store_index_keys(const IndexTopK& op, const PageStore& pages, const SequenceRows& sequence,
                      const Matrix& keys) {
  for (int i = 0; i < sequence.rows; ++i) {
    const int cell = sequence.first_cell + i;
    if ((cell + 1) % op.block_cells != 0) continue;
    const int page = cell / kPageCells;
    float* stored =
        pages.index_keys(sequence, op, page) + (cell / op.block_cells - op.first_block(page));
    const float* key = keys.row(sequence.first_row + i);
    for (size_t j = 0; j < size_t(op.key_width); ++j) stored[j * op.page_blocks()] = key[j];
  }
}

void choose_blocks(const IndexTopK& op, int cell, const float* scores, std::span<float> out) {
  const int whole = (cell + 1) / op.block_cells;
  auto next = out.begin();
  if (whole <= op.count) {
    for (int block = 0; block < whole; ++block) *next++ = float(block);
  } else {
    std::vector<float> best(scores, scores + whole);
    const auto last = best.begin() + (op.count - 1);
    std::nth_element(best.begin(), last, best.end(), std::greater());
    // Ties go to the lowest blocks.
    auto ties = std::count(best.begin(), last + 1, *last);
    for (int block = 0; block < whole; ++block) {
      if (scores[block] > *last || (scores[block] == *last && ties-- > 0)) *next++ = float(block);
    }
  }
  if ((cell + 1) % op.block_cells != 0) *next++ = float(whole);
  std::fill(next, out.end(), IndexTopK::kNoBlock);
}

}  // namespace puna
