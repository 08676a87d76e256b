#pragma once

#include "backends/cuda/kernels/row_task.h"

// The row ops that need nothing but their inputs.
namespace puna::cuda::row {

PUNA_DEVICE void apply(const Copy& op, const Task& task) {
  const float* from = row_of(op.from, op.selects ? at(task.step.outputs)[task.row] : task.row);
  task.fill<4>(op.to, [&](int i) { return from[i]; });
}

PUNA_DEVICE void apply(const Scatter& op, const Task& task) {
  for_each_index(op.count, [&](int i) {
    const Scatter::Move move = at(op.moves)[i];
    task[op.to][move.to] = task[op.from][move.from];
  });
}

PUNA_DEVICE void apply(const Map& op, const Task& task) {
  task.fill(op.out, [&](int i) {
    const float b = op.b.data ? task[op.b][op.b.width > 1 ? i : 0] : 0;
    float value = ScalarFunctions::apply(op.function, task[op.a][i], b);
    if (op.times.data) value *= task[op.times][i];
    return op.plus.data ? value + task[op.plus][i] : value;
  });
}

// A group of one piece is a warp's, and a wider one is the whole block's.
template <class Body>
PUNA_DEVICE void for_each_group(int width, int group, const Task& task, Body body) {
  const bool is_wide = group > kPieceColumns;
  const int pieces = divide_up(group, kPieceColumns);
  const auto sum = [&](auto term) {
    if (!is_wide) return piece_sum(0, group, term);
    barrier();
    for (int piece = warp_index(); piece < pieces; piece += warp_count()) {
      const float part = piece_sum(piece * kPieceColumns, group, term);
      if (lane_index() == 0) task.shared[piece] = part;
    }
    barrier();
    return warp_sum(pieces, [&](int piece) { return task.shared[piece]; });
  };
  for (int index = is_wide ? 0 : warp_index(); index < width / group;
       index += is_wide ? 1 : warp_count()) {
    body(index, sum, is_wide ? thread_index() : lane_index(), is_wide ? thread_count() : kWarp);
  }
}

PUNA_DEVICE void apply(const Norm& op, const Task& task) {
  using Kind = puna::Norm::Kind;
  for_each_group(op.x.width, op.group, task, [&](int index, auto sum, int thread, int threads) {
    const int start = index * op.group;
    const float* x = task[op.x] + start;
    const float mean =
        op.kind == Kind::layer ? sum([&](int i) { return x[i]; }) / float(op.group) : 0;
    const float squares = sum([&](int i) { return (x[i] - mean) * (x[i] - mean); });
    const float scale =
        1 / sqrtf(squares / (op.kind == Kind::l2 ? 1 : float(op.group)) + op.epsilon);
    const auto of_group = [&](const Values& all) {
      return at(all.data) + (all.width > op.group ? start : 0);
    };
    const float* gain = of_group(op.gain);
    const float* bias = of_group(op.bias);
    fill_strided<8>(task[op.out] + start, thread, op.group, threads, [&](int i) {
      // Adding -0 changes no value, not even -0.
      return (x[i] - mean) * scale * (gain != nullptr ? gain[i] : 1) +
             (bias != nullptr ? bias[i] : -0.0F);
    });
  });
}

PUNA_DEVICE void apply(const GroupSum& op, const Task& task) {
  const int group = op.x.width / op.out.width;
  for_each_group(op.x.width, group, task, [&](int index, auto sum, int thread, int /*threads*/) {
    const float total = sum([&](int i) { return task[op.x][index * group + i]; });
    if (thread == 0) task[op.out][index] = total;
  });
}

PUNA_DEVICE void apply(const Combine& op, const Task& task) {
  task.fill(op.out, [&](int i) {
    float total = 0;
    for (int slot = 0; slot < op.weights.width; ++slot) {
      total = fmaf(task[op.x][slot * op.out.width + i], task[op.weights][slot], total);
    }
    return total;
  });
}

PUNA_DEVICE void apply(const Rope& op, const Task& task) {
  const float* x = task[op.x];
  const float* angles = task[op.angles];
  const int pairs = op.angles.width / 2;
  const bool is_paired = op.op.style == RopeStyle::pairs;
  // With no branch, so that the loads overlap.
  task.fill<8>(op.out, [&](int i) {
    const int column = i % op.op.head_width;
    const bool turns = column < 2 * pairs;
    const bool is_first = is_paired ? column % 2 == 0 : column < pairs;
    const int pair = least(pairs - 1, is_paired ? column / 2 : is_first ? column : column - pairs);
    const int distance = !turns ? 0 : is_paired ? 1 : pairs;
    const float other = x[is_first ? i + distance : i - distance];
    const float turned =
        fmaf(x[i], angles[pair], (is_first ? -other : other) * angles[pairs + pair]);
    return turns ? turned : other;
  });
}

}  // namespace puna::cuda::row
