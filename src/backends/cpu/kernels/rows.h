#pragma once

#include "backends/cpu/kernels/basics.h"

// Ops that work along one row.
namespace puna::cpu::PUNA_ISA {

using Row = std::span<const float>;

inline void map(Function function, Row a, Row b, float* out) {
  const auto width = int(a.size());
  for (int i = 0; i < width; i += kWidth) {
    const F32 second = b.size() == 1 ? splat(b[0]) : load_first(&b[i], width - i);
    store_first(out + i, Math::apply(function, load_first(&a[i], width - i), second), width - i);
  }
}

inline float sum(const float* x, int size) {
  F32 lanes[kLaneVectors] = {};
  for (int i = 0; i < size; i += kLanes) {
    PUNA_UNROLL
    for (int v = 0; v < kLaneVectors; ++v) {
      lanes[v] += load_first(x + i + v * kWidth, size - i - v * kWidth);
    }
  }
  return fold(lanes);
}

inline void group_sum(const GroupSum& op, Row x, float* out) {
  for (size_t start = 0; start < x.size(); start += op.group) *out++ = sum(&x[start], op.group);
}

inline void norm(const Norm& op, Row row, float* out) {
  const int size = op.group;
  for (size_t start = 0; start < row.size(); start += size, out += size) {
    const float* x = &row[start];
    const float mean = op.kind == Norm::Kind::layer ? sum(x, size) / float(size) : 0;
    F32 squares[kLaneVectors] = {};
    for (int i = 0; i < size; i += kLanes) {
      PUNA_UNROLL
      for (int v = 0; v < kLaneVectors; ++v) {
        const int count = size - i - v * kWidth;
        const F32 value =
            lane_numbers() < count ? load_first(x + i + v * kWidth, count) - mean : F32{};
        squares[v] = fma(value, value, squares[v]);
      }
    }
    const float scale =
        1 / std::sqrt(fold(squares) / (op.kind == Norm::Kind::l2 ? 1 : float(size)) + op.epsilon);
    const float* gain = op.gain.empty() ? nullptr : &op.gain[start % op.gain.size()];
    const float* bias = op.bias.empty() ? nullptr : &op.bias[start % op.bias.size()];
    for (int i = 0; i < size; i += kWidth) {
      F32 value = (load_first(x + i, size - i) - mean) * scale;
      if (gain != nullptr) value *= load_first(gain + i, size - i);
      if (bias != nullptr) value += load_first(bias + i, size - i);
      store_first(out + i, value, size - i);
    }
  }
}

inline void combine(Row slots, Row weights, float* out) {
  const auto width = int(slots.size() / weights.size());
  for (int i = 0; i < width; i += kWidth) {
    F32 total{};
    for (size_t slot = 0; slot < weights.size(); ++slot) {
      total = fma(load_first(&slots[slot * width + i], width - i), splat(weights[slot]), total);
    }
    store_first(out + i, total, width - i);
  }
}

// The compiler vectorises these loops.
inline void rope(const Rope& op, Row row, Row angles, float* __restrict out) {
  const float* x = row.data();
  const auto width = int(row.size());
  const size_t pairs = angles.size() / 2;
  const float* cos = angles.data();
  const float* sin = cos + pairs;
  for (int start = 0; start < width;
       start += op.head_width, x += op.head_width, out += op.head_width) {
    if (op.style == RopeStyle::pairs) {
      for (size_t i = 0; i < pairs; ++i) {
        out[2 * i] = __builtin_fmaf(x[2 * i], cos[i], -x[2 * i + 1] * sin[i]);
        out[2 * i + 1] = __builtin_fmaf(x[2 * i + 1], cos[i], x[2 * i] * sin[i]);
      }
    } else {
      for (size_t i = 0; i < pairs; ++i) {
        out[i] = __builtin_fmaf(x[i], cos[i], -x[pairs + i] * sin[i]);
        out[pairs + i] = __builtin_fmaf(x[pairs + i], cos[i], x[i] * sin[i]);
      }
    }
    std::copy(x + 2 * pairs, x + op.head_width, out + 2 * pairs);
  }
}

}  // namespace puna::cpu::PUNA_ISA
