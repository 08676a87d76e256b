#pragma once

#include "backends/cpu/kernels/basics.h"

// Ops that carry state from token to token.
namespace puna::cpu::PUNA_ISA {

inline void convolve(const CausalConv& op, int first_column, const Matrix& history, const Matrix& x,
                     const Matrix& out) {
  const auto input = [&](int row) {
    return row < 0 ? history.row(history.rows + row) : x.row(row);
  };
  for (int row = 0; row < x.rows; ++row) {
    for (int i = 0; i < x.width; i += kWidth) {
      F32 total{};
      int from = row - history.rows;
      for (const std::vector<float>& tap : op.taps) {
        total = fma(load_first(input(from) + i, x.width - i),
                    load_first(tap.data() + first_column + i, x.width - i), total);
        from += op.dilation;
      }
      store_first(out.row(row) + i, total, x.width - i);
    }
  }
  for (int row = 0; row < history.rows; ++row) {
    std::copy_n(input(x.rows - history.rows + row), x.width, history.row(row));
  }
}

// A lane is a value column. The state of a few vectors of them lies together, and stays in L1 for
// all the tokens.
template <int kVectors>
void scan_columns(const ScanHead& head, int first, F32* state) {
  const int key_width = head.keys.width;
  const int count = head.values.width - first;
  const size_t decay_step = head.decays.width == 1 ? 0 : 1;
  const bool reads_first = head.reads_first;
  for (int row = 0; row < head.values.rows; ++row) {
    const float* query = head.queries.row(row);
    const float* key = head.keys.row(row);
    const float* decays = head.decays.row(row);
    F32 written[kVectors];
    PUNA_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      written[v] = load_first(head.values.row(row) + first + v * kWidth, count - v * kWidth);
    }
    if (head.betas.data != nullptr) {
      F32 recalled[kVectors] = {};
      for (int i = 0; i < key_width; ++i) {
        PUNA_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          recalled[v] =
              fma(state[i * kVectors + v] * decays[i * decay_step], splat(key[i]), recalled[v]);
        }
      }
      PUNA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        written[v] = (written[v] - recalled[v]) * *head.betas.row(row);
      }
    }
    F32 out[kVectors] = {};
    for (int i = 0; i < key_width; ++i) {
      const F32 decay = splat(decays[i * decay_step]);
      const F32 key_factor = splat(key[i]);
      const F32 query_factor = splat(query[i]);
      PUNA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const F32 before = state[i * kVectors + v];
        const F32 after = fma(written[v], key_factor, before * decay);
        state[i * kVectors + v] = after;
        out[v] = fma(reads_first ? before : after, query_factor, out[v]);
      }
    }
    PUNA_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store_first(head.out.row(row) + first + v * kWidth, out[v], count - v * kWidth);
    }
  }
}

inline constexpr int kScanVectors = 4;

// How many of a head's remaining `left` columns are stored together.
inline int scan_group(int left) {
  return left > (kScanVectors - 1) * kWidth ? kScanVectors * kWidth : kWidth;
}

inline void scan(const ScanHead& head) {
  for (int first = 0; first < head.values.width;) {
    auto* state = reinterpret_cast<F32*>(head.state + size_t(first) * head.keys.width);
    const int group = scan_group(head.values.width - first);
    (group > kWidth ? scan_columns<kScanVectors> : scan_columns<1>)(head, first, state);
    first += group;
  }
}

}  // namespace puna::cpu::PUNA_ISA
