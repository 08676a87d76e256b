#pragma once

#include "backends/cuda/kernels/basics.h"

namespace puna::cuda {

// A few lanes keep a column of a head's state in registers, and take it through a sequence's rows.
struct Recurrence {
  using Arguments = ScanArguments;
  static constexpr int kThreads = kScanThreads;
  static constexpr int kResidentBlocks = 2;

  PUNA_DEVICE static void run(const Arguments& args) {
    constexpr int kColumns = kThreads / kScanLanes;
    const StepData& step = *at(args.step);
    const Scan& op = args.op;
    const int parts = divide_up(op.value_width, kColumns);
    const int sequence = block_index() / parts / op.heads;
    const int head = block_index() / parts % op.heads;
    const int first_column = block_index() % parts * kColumns;
    if (sequence >= step.sequence_count) return;
    if (first_column + warp_index() * (kWarp / kScanLanes) >= op.value_width) return;
    const Span span = at(step.sequences)[sequence];
    const int column = first_column + thread_index() / kScanLanes;
    const bool exists = column < op.value_width;
    const int key_at =
        (op.keys_alternate ? head % op.key_heads : head / (op.heads / op.key_heads)) * op.key_width;
    const int decays_each = args.decays.width / op.heads;

    float state[kWidestScanKey / kScanLanes];
    const auto for_each_cell = [&](auto change) {
      PUNA_UNROLL
      for (int i = 0; i < kWidestScanKey / kScanLanes; ++i) {
        const int key = i * kScanLanes + thread_index() % kScanLanes;
        if (exists && key < op.key_width) change(state[i], key);
      }
    };
    const auto read_by = [&](const float* weights) {
      float total = 0;
      for_each_cell([&](float& cell, int key) { total = fmaf(cell, weights[key], total); });
      return sum_over<kScanLanes>(total);
    };

    float* stored = page_floats(step, span, args.stream, 0) + op.state_at + head * args.head_floats;
    for_each_cell([&](float& cell, int key) { cell = stored[key * op.value_width + column]; });
    for (int row = span.first_row; row < span.first_row + span.rows; ++row) {
      const float* query = row_of(args.queries, row) + key_at;
      const float* keys = row_of(args.keys, row) + key_at;
      const float* decays = row_of(args.decays, row) + head * decays_each;
      float written = exists ? row_of(args.values, row)[head * op.value_width + column] : 0;
      float out = op.reads_first ? read_by(query) : 0;
      for_each_cell([&](float& cell, int key) { cell *= decays[decays_each > 1 ? key : 0]; });
      if (args.betas.data) written = (written - read_by(keys)) * row_of(args.betas, row)[head];
      for_each_cell([&](float& cell, int key) { cell = fmaf(written, keys[key], cell); });
      if (!op.reads_first) out = read_by(query);
      if (exists && thread_index() % kScanLanes == 0) {
        row_of(args.out, row)[head * op.value_width + column] = out;
      }
    }
    for_each_cell([&](float& cell, int key) { stored[key * op.value_width + column] = cell; });
  }
};

}  // namespace puna::cuda
