#pragma once

#include "backends/cpu/kernels/bundle.h"

// What follows a panel's matmul: factors, biases, the activation and the residual.
namespace puna::cpu::PUNA_ISA {

// The vectors are numbered through the sums, row by row. kIsWhole: the panel has all its columns.
template <bool kIsWhole>
struct PanelEpilogue : Epilogue {
  PUNA_INLINE static size_t column_of(size_t vector) { return vector % kPanelVectors * kWidth; }
  PUNA_INLINE int lanes_of(size_t vector) const {
    return kIsWhole ? kWidth : out.width - int(column_of(vector));
  }

  PUNA_INLINE F32 value_of(const Term& term, size_t vector) const {
    const F32 sums = load(term.sums + vector * kWidth) * term.factor;
    if (term.bias == nullptr) return sums;
    return sums + load_first(term.bias + column_of(vector), lanes_of(vector));
  }

  PUNA_INLINE void write(size_t vector, F32 value) const {
    const auto row = int(vector / kPanelVectors);
    if (residual.data != nullptr) {
      value += load_first(residual.row(row) + column_of(vector), lanes_of(vector));
    }
    store_first(out.row(row) + column_of(vector), value, lanes_of(vector));
  }

  PUNA_INLINE void run() const {
    const size_t vectors = size_t(out.rows) * kPanelVectors;
    if (!activation) {
      for (size_t i = 0; i < vectors; ++i) write(i, value_of(main, i));
      return;
    }
    constexpr int kTogether = kRegisters / 8;
    const bool has_gate = gate.sums != nullptr;
    const Term activated = has_gate ? gate : main;
    for (size_t first = 0; first < vectors; first += kTogether) {
      Bundle<kTogether> values;
      PUNA_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        values[i] = value_of(activated, std::min(first + i, vectors - 1));
      }
      values = Functions<Bundle<kTogether>>::apply(*activation, values, values);
      PUNA_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        if (first + i >= vectors) break;
        write(first + i, has_gate ? value_of(main, first + i) * values[i] : values[i]);
      }
    }
  }
};

inline void finish(const Epilogue& epilogue) {
  if (epilogue.out.width == kPanelRows) return PanelEpilogue<true>{epilogue}.run();
  PanelEpilogue<false>{epilogue}.run();
}

}  // namespace puna::cpu::PUNA_ISA
