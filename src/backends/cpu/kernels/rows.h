#pragma once

#include "backends/cpu/kernels/basics.h"

// Ops that work along one row.
namespace puna::cpu::PUNA_ISA {

PUNA_INLINE F32 with_bias(const float* sums, const float* bias, int column, int count) {
  return bias == nullptr ? load(sums + column)
                         : load(sums + column) + load_first(bias + column, count);
}

inline void finish(const Epilogue& epilogue) {
  const auto [sums, bias, gate_sums, gate_bias, residual, out] = epilogue;
  for (int row = 0; row < out.rows; ++row) {
    for (int column = 0; column < out.width; column += kWidth) {
      const int count = out.width - column;
      F32 value = with_bias(sums + row * kPanelRows, bias, column, count);
      if (gate_sums != nullptr) {
        const F32 gate = with_bias(gate_sums + row * kPanelRows, gate_bias, column, count);
        value *= gate / (1.0F + exp(-gate));
      }
      if (residual.data != nullptr) value += load_first(residual.row(row) + column, count);
      store_first(out.row(row) + column, value, count);
    }
  }
}

inline void rms_norm(const RmsNorm& op, const float* x, int width, float* out) {
  const auto size = int(op.gain.size());
  const float* gain = op.gain.data();
  for (int start = 0; start < width; start += size, x += size, out += size) {
    F32 squares[kLaneVectors] = {};
    for (int i = 0; i < size; i += kLanes) {
      PUNA_UNROLL
      for (int v = 0; v < kLaneVectors; ++v) {
        const F32 value = load_first(x + i + v * kWidth, size - i - v * kWidth);
        squares[v] = fma(value, value, squares[v]);
      }
    }
    const float scale = 1 / std::sqrt(fold(squares) / float(size) + op.epsilon);
    for (int i = 0; i < size; i += kWidth) {
      store_first(out + i, load_first(x + i, size - i) * scale * load_first(gain + i, size - i),
                  size - i);
    }
  }
}

// The compiler vectorises these loops.
inline void rope(const Rope& op, const float* __restrict x, int width,
                 std::span<const float> angles, float* __restrict out) {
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

// Four streams at once, each prefetched, keep more reads in flight than one.
inline int32_t read_memory(const uint8_t* data, size_t size) {
  const size_t quarter = size / 4;
  I32 seen{};
  for (size_t at = 0; at < quarter; at += kCacheLine) {
    PUNA_UNROLL
    for (size_t stream = 0; stream < 4; ++stream) {
      const uint8_t* line = data + stream * quarter + at;
      Prefetch{address_of(line) + 2048}.advance<1>();
      PUNA_UNROLL
      for (size_t i = 0; i < kCacheLine; i += sizeof(I32)) seen |= load_as<I32>(line + i);
    }
  }
  return highest_lane(seen);
}

}  // namespace puna::cpu::PUNA_ISA
