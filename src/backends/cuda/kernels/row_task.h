#pragma once

#include "backends/cuda/kernels/basics.h"
#include "backends/cuda/row_ops.h"
#include "backends/cuda/tile_layout.h"

namespace puna::cuda::row {

// What a block is to do an op on. There is a barrier between ops.
struct Task {
  const StepData& step;
  int domain;
  int row;
  int part;
  int parts;
  float* shared;

  PUNA_DEVICE float* operator[](const Values& values) const { return row_of(values, row); }

  // Of the block's columns. Two ops of one width get the same, in whole chunks.
  PUNA_DEVICE int begin(int width) const { return least(width, part * length(width)); }
  PUNA_DEVICE int end(int width) const { return least(width, (part + 1) * length(width)); }
  PUNA_DEVICE int length(int width) const {
    return round_up(divide_up(width, parts), kPaddedColumns);
  }

  // Sets the block's columns. A thread makes kAtOnce before it stores any, so their loads overlap.
  template <int kAtOnce = 1, class Make>
  PUNA_DEVICE void fill(const Values& values, Make make) const {
    float* out = (*this)[values];
    const int stop = end(values.width);
    for (int first = begin(values.width) + thread_index(); first < stop;
         first += kAtOnce * thread_count()) {
      float made[kAtOnce];
      PUNA_UNROLL
      for (int i = 0; i < kAtOnce; ++i) made[i] = make(least(first + i * thread_count(), stop - 1));
      PUNA_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * thread_count() < stop) out[first + i * thread_count()] = made[i];
      }
    }
  }
};

template <class Body>
PUNA_DEVICE void for_each_index(int count, Body body) {
  for (int i = thread_index(); i < count; i += thread_count()) body(i);
}

// Over a warp, which all gets the result.
template <class Term>
PUNA_DEVICE float warp_sum(int count, Term term) {
  float sum = 0;
  for (int i = lane_index(); i < count; i += kWarp) sum += term(i);
  return sum_over<kWarp>(sum);
}

}  // namespace puna::cuda::row
