#pragma once

#include <bit>
#include <cmath>

#include "backends/cuda/arguments.h"
#include "backends/cuda/kernels/primitives.h"
#include "base/numbers.h"
#include "plan/arithmetic.h"
#include "plan/functions.h"

namespace puna::cuda {

template <class T>
PUNA_DEVICE T* at(Pointer<T> pointer) {
  return reinterpret_cast<T*>(pointer.address);
}
PUNA_DEVICE float* row_of(const Values& values, int row) {
  return at(values.data) + size_t(row) * values.stride;
}

PUNA_DEVICE int lane_index() { return thread_index() % kWarp; }
PUNA_DEVICE int warp_index() { return thread_index() / kWarp; }
PUNA_DEVICE int warp_count() { return thread_count() / kWarp; }

// By value, since a kernel cannot refer to the host's constants.
template <class T>
PUNA_DEVICE T least(T a, T b) {
  return b < a ? b : a;
}
template <class T>
PUNA_DEVICE T most(T a, T b) {
  return b > a ? b : a;
}

PUNA_DEVICE float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
PUNA_DEVICE uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
PUNA_DEVICE bool is_finite(float value) { return (bits_of(value) & 0x7F800000) != 0x7F800000; }

template <class T>
PUNA_DEVICE T from_lane(T value, int lane) {
  return std::bit_cast<T>(shuffle(std::bit_cast<uint32_t>(value), lane));
}

// Reduces each run of kLanes lanes, all of which get the result.
template <int kLanes, class T, class Join>
PUNA_DEVICE T reduce(T value, Join join) {
  PUNA_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = join(value, from_lane(value, lane_index() ^ distance));
  }
  return value;
}
template <int kLanes, class T>
PUNA_DEVICE T sum_over(T value) {
  return reduce<kLanes>(value, [](T a, T b) { return a + b; });
}
template <int kLanes, class T>
PUNA_DEVICE T most_over(T value) {
  return reduce<kLanes>(value, [](T a, T b) { return most(a, b); });
}

// The largest magnitude in a quad's chunk. Compared as bits, so that a NaN is the largest.
PUNA_DEVICE float largest_magnitude(const float (&run)[8]) {
  uint32_t largest = 0;
  PUNA_UNROLL
  for (const float value : run) largest = most(largest, bits_of(value) & 0x7FFFFFFF);
  return as_float(most_over<4>(largest));
}

// Divides the run by `scale`. One that is too small, or not finite, leaves zeros.
PUNA_DEVICE void divide_run(float (&run)[8], float scale) {
  const bool is_usable = scale >= arithmetic::kSmallestScale && is_finite(scale);
  const float inverse = 1 / scale;
  PUNA_UNROLL
  for (float& value : run) value = is_usable ? value * inverse : 0;
}

// Makes whole numbers of a quad's chunk, as the reference does, and gives their scale.
PUNA_DEVICE float quantize_run(float (&run)[8], int largest_code) {
  const float scale = largest_magnitude(run) / float(largest_code);
  divide_run(run, scale);
  PUNA_UNROLL
  for (float& value : run) value = rintf(value);
  return scale;
}

PUNA_DEVICE Words<4> pack_run(const float (&run)[8]) {
  return {{pack_halves(run[0], run[1]), pack_halves(run[2], run[3]), pack_halves(run[4], run[5]),
           pack_halves(run[6], run[7])}};
}

PUNA_DEVICE const Span& sequence_of(const StepData& step, int row) {
  return at(step.sequences)[at(step.sequence_of_row)[row]];
}
PUNA_DEVICE int cell_of(const Span& span, int row) {
  return span.first_cell + row - span.first_row;
}
PUNA_DEVICE uint8_t* page_of(const StepData& step, const Span& span, int stream, int page) {
  return at(at(step.pages)[at(step.tables)[span.first_table + stream] + page]);
}
PUNA_DEVICE float* page_floats(const StepData& step, const Span& span, int stream, int page) {
  return reinterpret_cast<float*>(page_of(step, span, stream, page));
}

// Pages have the reference's layout: for each head and cell, a key and then its value.
PUNA_DEVICE size_t cell_offset(const CacheView& cache, int head, int cell) {
  return cache.page_offset + (size_t(head) * kPageCells + cell % kPageCells) * cache.cell_bytes;
}

}  // namespace puna::cuda
