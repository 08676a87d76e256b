#pragma once

#include "backends/cuda/kernels/row_task.h"

// The row ops that come before and after a matmul: routing, rounding its input, and adapters.
namespace puna::cuda::row {

// How many scores are higher than that at `index`. Ties go to the lowest index.
PUNA_DEVICE int rank_of(const float* scores, int count, int index) {
  int better = 0;
  for (int i = 0; i < count; ++i) {
    better += scores[i] > scores[index] || (scores[i] == scores[index] && i < index) ? 1 : 0;
  }
  return better;
}

PUNA_DEVICE void keep_best_groups(const Route& op, float* ranks, float* sorted, float* sums) {
  const int size = op.logits.width / op.groups;
  for_each_index(op.logits.width, [&](int i) {
    const int first = i / size * size;
    sorted[first + rank_of(ranks + first, size, i - first)] = ranks[i];
  });
  barrier();
  for_each_index(op.groups, [&](int group) {
    sums[group] = 0;
    for (int i = 0; i < least(op.group_top, size); ++i) sums[group] += sorted[group * size + i];
  });
  barrier();
  for_each_index(op.logits.width, [&](int i) {
    if (rank_of(sums, op.groups, i / size) >= op.groups_used) ranks[i] = -INFINITY;
  });
  barrier();
}

PUNA_DEVICE void apply(const Route& op, const Task& task) {
  const int experts = op.logits.width;
  const int used = op.out.width / 2;
  const float* logits = task[op.logits];
  float* out = task[op.out];
  float* scores = task.shared;
  float* ranks = scores + kMostExperts;
  float* chosen = ranks + kMostExperts;

  float highest = -INFINITY;
  for (int i = lane_index(); i < experts; i += kWarp) highest = most(highest, logits[i]);
  highest = most_over<kWarp>(highest);
  const float all =
      warp_sum(experts, [&](int i) { return ScalarFunctions::exp(logits[i] - highest); });
  for_each_index(experts, [&](int i) {
    scores[i] = op.sigmoid ? ScalarFunctions::apply(Function::sigmoid, logits[i], 0)
                           : ScalarFunctions::exp(logits[i] - highest) / all;
    ranks[i] = op.bias ? scores[i] + at(op.bias)[i] : scores[i];
  });
  barrier();
  const float faults = warp_sum(experts, [&](int i) { return is_finite(ranks[i]) ? 0.0F : 1.0F; });
  barrier();
  if (faults > 0) {
    // A NaN or an infinity gives no ranking. NaN weights carry the fault to the logits.
    for_each_index(2 * used, [&](int i) { out[i] = i < used ? 0 : NAN; });
    return;
  }
  if (op.groups_used < op.groups) keep_best_groups(op, ranks, chosen, chosen + kMostExperts);
  for_each_index(experts, [&](int i) { chosen[rank_of(ranks, experts, i)] = float(i); });
  barrier();
  for_each_index(used, [&](int slot) {
    float total = 1e-20F;  // not 0, since every sigmoid may be
    for (int i = 0; i < used; ++i) total += scores[int(chosen[i])];
    const int expert = int(out[slot] = chosen[slot]);
    out[used + slot] = scores[expert] / (op.normalise ? total : 1) * op.scale *
                       (op.expert_scales ? at(op.expert_scales)[expert] : 1);
  });
}

// The first row's block does it all, with a thread for each expert.
PUNA_DEVICE void apply(const SortByExpert& op, const Task& task) {
  if (task.row > 0) return;
  const auto for_each_pair = [&](int expert, auto body) {
    for (int row = 0; row < task.step.rows[task.domain]; ++row) {
      if (!op.choices.data) {
        body(row * op.slots + expert);
        continue;
      }
      for (int slot = 0; slot < op.slots; ++slot) {
        if (row_of(op.choices, row)[slot] == float(expert)) body(row * op.slots + slot);
      }
    }
  };
  int* counts = reinterpret_cast<int*>(task.shared);
  for_each_index(op.batch_count, [&](int batch) { at(op.batches)[batch] = {}; });
  for_each_index(op.experts, [&](int expert) {
    int count = 0;
    for_each_pair(expert, [&](int /*pair*/) { ++count; });
    counts[expert] = divide_up(count, op.batch_tokens);
  });
  barrier();
  for_each_index(op.experts, [&](int expert) {
    if (counts[expert] == 0) return;
    int place = 0;
    for (int earlier = 0; earlier < expert; ++earlier) place += counts[earlier] * op.batch_tokens;
    for_each_pair(expert, [&](int pair) {
      at(op.batches)[place / op.batch_tokens] = {expert, place % op.batch_tokens + 1};
      at(op.pairs)[place] = pair;
      at(op.places)[pair] = place++;
    });
  });
}

// The quad of a chunk calls each of these, with the lane of the chunk that is to read its run.
PUNA_DEVICE void store_run(float (&run)[8], int largest_code, int lane, CodeChunk& chunk) {
  const float scale = quantize_run(run, largest_code);
  Words<2> codes = {};
  PUNA_UNROLL
  for (int i = 0; i < 8; ++i) codes[i / 4] |= (uint32_t(int(run[i])) & 255) << i % 4 * 8;
  chunk.codes[lane] = codes;
  const int half_sum =
      sum_over<2>(dot_bytes(codes[0], 0x01010101, dot_bytes(codes[1], 0x01010101, 0)));
  const int sum = half_sum + from_lane(half_sum, lane_index() ^ 2);
  const int token = lane / 4;
  const int member = lane % 4;
  if (member % 2 == 0) {
    chunk.scales[token / 2][member + token % 2] = bits_of(member == 0 ? scale : scale * float(sum));
    chunk.half_sums[token / 2][member + token % 2] = bits_of(scale * float(half_sum));
  }
}

// A scale keeps any float within the range of halves.
PUNA_DEVICE void store_run(float (&run)[8], int lane, HalfChunk& chunk) {
  const float scale = as_float(bits_of(largest_magnitude(run)) & 0x7F800000) * 0x1p-13F;
  divide_run(run, scale);
  const Words<4> halves = chunk.halves[lane] = pack_run(run);
  PUNA_UNROLL
  for (int i = 0; i < 8; ++i) run[i] -= widen_half(halves[i / 2] >> i % 2 * 16);
  chunk.rests[lane] = pack_run(run);
  if (lane % 4 == 0) chunk.scales[lane / 8][lane / 4 % 2] = bits_of(scale);
}

PUNA_DEVICE void apply(const Prepare& op, const Task& task) {
  const int padded = round_up(op.columns, kPaddedColumns);
  const int end = task.end(op.slots * padded);
  for (int first = task.begin(op.slots * padded) + 8 * kWarp * warp_index(); first < end;
       first += 8 * thread_count()) {
    // A warp must stay together, so if its second half is past the end, that repeats the first.
    const int own = first + 8 * lane_index();
    const int index = own < end ? own : own - kPaddedColumns;
    const int slot = index / padded;
    const int column = index % padded;
    const float* x = task[op.x] + (op.x.width > op.columns ? slot * op.columns : 0);
    float run[8];
    PUNA_UNROLL
    for (int i = 0; i < 8; ++i) run[i] = column + i < op.columns ? x[column + i] : 0;

    const int place = op.places ? at(op.places)[task.row * op.slots + slot] : task.row;
    const int token = place % op.batch_tokens;
    const size_t chunk =
        (size_t(place / op.batch_tokens) * (padded / 32) + column / 32) * (op.batch_tokens / 8) +
        token / 8;
    const int lane = token % 8 * 4 + lane_index() % 4;
    if (op.largest_code > 0) {
      store_run(run, op.largest_code, lane, at(Pointer<CodeChunk>{op.chunks})[chunk]);
    } else {
      store_run(run, lane, at(Pointer<HalfChunk>{op.chunks})[chunk]);
    }
  }
}

PUNA_DEVICE void apply(const AddLowRank& op, const Task& task) {
  const StepData& step = task.step;
  const int token = task.domain == 0 ? task.row : at(step.outputs)[task.row];
  const int rows = op.out.width / op.slots;
  for (int slot = 0; slot < op.slots; ++slot) {
    const int expert = op.choices.data ? int(task[op.choices][slot]) : slot;
    const float* x = task[op.x] + (op.x.width > op.columns ? slot * op.columns : 0);
    for (int index = 0; index < op.count; ++index) {
      const AddLowRank::Term term = at(op.terms)[index];
      const float scale =
          at(step.adapter_scales)[token * step.adapters + term.adapter] * term.factor;
      if (term.expert != expert || scale == 0) continue;
      for (int rank = warp_index(); rank < term.ranks; rank += warp_count()) {
        const float* down = at(term.down) + size_t(rank) * op.columns;
        const float sum = warp_sum(op.columns, [&](int i) { return down[i] * x[i]; });
        if (lane_index() == 0) task.shared[rank] = sum * scale;
      }
      barrier();
      for_each_index(rows, [&](int i) {
        float sum = 0;
        for (int rank = 0; rank < term.ranks; ++rank) {
          sum = fmaf(at(term.up)[size_t(rank) * rows + i], task.shared[rank], sum);
        }
        task[op.out][slot * rows + i] += sum;
      });
      barrier();
    }
  }
}

}  // namespace puna::cuda::row
