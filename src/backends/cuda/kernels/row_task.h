#pragma once

#include "backends/cuda/kernels/basics.h"
#include "backends/cuda/row_ops.h"
#include "backends/cuda/tile_layout.h"

namespace puna::cuda::row {

// A thread makes kAtOnce values before it stores any, so that their loads overlap.
template <int kAtOnce, class Make>
PUNA_DEVICE void fill_strided(float* out, int first, int end, int stride, Make make) {
  for (; first < end; first += kAtOnce * stride) {
    float made[kAtOnce];
    PUNA_UNROLL
    for (int i = 0; i < kAtOnce; ++i) made[i] = make(least(first + i * stride, end - 1));
    PUNA_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * stride < end) out[first + i * stride] = made[i];
    }
  }
}

// A block's row, and its share of the columns. There is a barrier between ops.
struct Task {
  const StepData& step;
  int domain;
  int row;
  int part;
  int parts;
  float* shared;

  PUNA_DEVICE float* operator[](const Values& values) const { return row_of(values, row); }

  // The block's first column. Ops of one width get the same columns, in whole chunks.
  PUNA_DEVICE int begin(int width) const { return least(width, part * length(width)); }
  PUNA_DEVICE int end(int width) const { return least(width, (part + 1) * length(width)); }
  PUNA_DEVICE int length(int width) const {
    return round_up(divide_up(width, parts), kPaddedColumns);
  }

  // Sets the block's columns.
  template <int kAtOnce = 1, class Make>
  PUNA_DEVICE void fill(const Values& values, Make make) const {
    fill_strided<kAtOnce>((*this)[values], begin(values.width) + thread_index(), end(values.width),
                          thread_count(), make);
  }
};

template <class Body>
PUNA_DEVICE void for_each_index(int count, Body body) {
  for (int i = thread_index(); i < count; i += thread_count()) body(i);
}

// Sums over a warp, all lanes of which get the result.
template <class Term>
PUNA_DEVICE float warp_sum(int count, Term term) {
  float sum = 0;
  for (int i = lane_index(); i < count; i += kWarp) sum += term(i);
  return sum_over<kWarp>(sum);
}

// A lane adds up eight of a piece's columns, whose loads overlap.
template <class Term>
PUNA_DEVICE float piece_sum(int first, int end, Term term) {
  float sum = 0;
  PUNA_UNROLL
  for (int i = 0; i < kPieceColumns / kWarp; ++i) {
    const int column = first + i * kWarp + lane_index();
    const float value = term(least(column, end - 1));
    sum += column < end ? value : 0;
  }
  return sum_over<kWarp>(sum);
}

}  // namespace puna::cuda::row
