#pragma once

#include "backends/cpu/kernels/basics.h"

// Scores blocks of cells, for sparse attention.
namespace puna::cpu::PUNA_ISA {

inline void score_blocks(const IndexTopK& op, Kernels::Row queries, const float* keys, int blocks,
                         float* out) {
  constexpr int kTileHeads = 4;
  const size_t width = op.key_width;
  const size_t step = op.page_blocks();
  const int heads = int(queries.size() / width);
  for (int first = 0; first < blocks; first += kLanes) {
    F32 totals[kLaneVectors] = {};
    for (int head = 0; head < heads; head += kTileHeads) {
      // A tile that is not full repeats the last head, and drops its products.
      const float* query[kTileHeads];
      for (int h = 0; h < kTileHeads; ++h) {
        query[h] = &queries[std::min(head + h, heads - 1) * width];
      }
      F32 products[kTileHeads][kLaneVectors] = {};
      for (size_t i = 0; i < width; ++i) {
        PUNA_UNROLL
        for (int h = 0; h < kTileHeads; ++h) {
          PUNA_UNROLL
          for (int v = 0; v < kLaneVectors; ++v) {
            products[h][v] =
                fma(load(keys + i * step + first + v * kWidth), splat(query[h][i]), products[h][v]);
          }
        }
      }
      PUNA_UNROLL
      for (int h = 0; h < kTileHeads; ++h) {
        if (head + h >= heads) break;
        PUNA_UNROLL
        for (int v = 0; v < kLaneVectors; ++v) {
          totals[v] += products[h][v] > 0.0F ? products[h][v] : F32{};
        }
      }
    }
    for (int v = 0; v < kLaneVectors && first + v * kWidth < blocks; ++v) {
      store_first(out + first + v * kWidth, totals[v], blocks - first - v * kWidth);
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
