#pragma once

#include "backends/cpu/kernels/integer_tile.h"

// A slab of integer weights times quantized activations, where a chunk of the whole panel fits the
// registers. It is unpacked once, and every token streams past it, with the sums in L1.
//
// On Zen, pairs of quads are merged by Winograd's inner product (1968). For activations a, b and
// their levels p, q, one multiplication and two additions give both products:
//
//   (a + q + L) (b + p - H) = a p + b q  +  (a b - H a + L b)  +  (q + L) (p - H)
//
// L is the largest activation and H is 128 - L, so the factors are an unsigned and a signed byte.
// The second term belongs to the token and the third to the row. Both are taken off exactly.
namespace puna::cpu::PUNA_ISA {

PUNA_INLINE I32 add_bytes(I32 a, I32 b) { return I32(U8(a) + U8(b)); }

template <Dot kDot>
class HeldChunk {
 public:
  static constexpr int kGroups = kChunk / kDot.group;
  static constexpr int kGroupQuads = kDot.group / 4;
  static constexpr int kMergedQuads = 2 * kDot.merged_pairs;

  template <class Slab>
  PUNA_INLINE HeldChunk(const Slab& slab, int run, int chunk, const GroupFactors* factors) {
    PUNA_UNROLL
    for (int i = 0; i < kChunkQuads * kPanelVectors; ++i) {
      levels_[i / kPanelVectors][i % kPanelVectors] =
          Slab::levels(slab.chunk(run, chunk), i / kPanelVectors, i % kPanelVectors);
    }
    PUNA_UNROLL
    for (int i = 0; i < kGroups * kPanelVectors; ++i) {
      factors_[i] = factors[i];
      if constexpr (kMergedQuads > 0) merge(i / kPanelVectors, i % kPanelVectors);
    }
  }

  // Adds the chunk to earlier[kTokens][kPanelVectors], and writes the result to `sums`.
  template <int kTokens>
  PUNA_INLINE void add(const ActivationChunk<kDot>* x, const F32* earlier, F32* sums) const {
    F32 results[kTokens * kPanelVectors];
    PUNA_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      I32 dots[kTokens][kPanelVectors];
      PUNA_UNROLL
      for (int i = 0; i < kTokens * kPanelVectors; ++i) {
        const int t = i / kPanelVectors;
        const int v = i % kPanelVectors;
        dots[t][v] = kMergedQuads > 0 ? starts_[group][v] : x[t].start(group);
      }
      PUNA_UNROLL
      for (int step = 0; step < kGroupQuads; step += 2) {
        PUNA_UNROLL
        for (int t = 0; t < kTokens; ++t) add_pair(x[t], group * kGroupQuads + step, dots[t]);
      }
      PUNA_UNROLL
      for (int i = 0; i < kTokens * kPanelVectors; ++i) {
        const ActivationChunk<kDot>& token = x[i / kPanelVectors];
        const I32 dot = dots[i / kPanelVectors][i % kPanelVectors];
        const F32 whole =
            kMergedQuads > 0 ? F32(dot) - F32(splat(token.corrections[group])) : token.total(dot);
        results[i] = add_group(group == 0 ? earlier[i] : results[i], whole,
                               factors_[group * kPanelVectors + i % kPanelVectors], token, group);
      }
    }
    PUNA_UNROLL
    for (int i = 0; i < kTokens * kPanelVectors; ++i) sums[i] = results[i];
  }

 private:
  // Moves the levels to p - H and q + L, and starts the sums from minus the row's term.
  template <class Vector = I32>  // so that it is compiled only where there is a byte_dot
  PUNA_INLINE void merge(int group, int v) {
    Vector term{};
    PUNA_UNROLL
    for (int i = group * kGroupQuads; i < group * kGroupQuads + kMergedQuads; i += 2) {
      levels_[i][v] = I32(U8(levels_[i][v]) - uint8_t{kDot.headroom()});
      levels_[i + 1][v] = I32(U8(levels_[i + 1][v]) + uint8_t{kDot.largest_code});
      term = byte_dot(term, levels_[i + 1][v], levels_[i][v]);
    }
    starts_[group][v] = std::bit_cast<int32_t>(kIntegerCarrier) - term;
  }

  template <class Vector>
  PUNA_INLINE void add_pair(const ActivationChunk<kDot>& token, int first,
                            Vector (&dots)[kPanelVectors]) const {
    if (first % kGroupQuads >= kMergedQuads) {
      token.add(first, levels_[first], dots);
      return token.add(first + 1, levels_[first + 1], dots);
    }
    const I32 a = token.quad(first);
    const I32 b = token.quad(first + 1);
    PUNA_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      dots[v] =
          byte_dot(dots[v], add_bytes(a, levels_[first + 1][v]), add_bytes(b, levels_[first][v]));
    }
  }

  I32 levels_[kChunkQuads][kPanelVectors];
  I32 starts_[kGroups][kPanelVectors] = {};
  GroupFactors factors_[kGroups * kPanelVectors];
};

template <class Slab>
[[gnu::noinline]] void stream_tokens(const Slab& slab, int tokens,
                                     const IntegerTile<Slab::kDot> tile, Prefetch prefetch) {
  using Held = HeldChunk<Slab::kDot>;
  constexpr int kChunkFactors = Held::kGroups * kPanelVectors;
  constexpr int kTogether = Held::kGroups == 1 ? 3 : 2;  // as many as the registers allow
  auto* const sums = reinterpret_cast<F32*>(tile.sums);
  static constexpr F32 kZeros[kTogether * kPanelVectors] = {};
  const auto* x = tile.x;
  for (int run = 0; run < tile.chunks / Slab::kRunChunks; ++run) {
    GroupFactors buffer[Slab::kRunChunks * kChunkFactors];
    const GroupFactors* factors = slab.factors(run, buffer);
    PUNA_PRAGMA(GCC unroll 1)
    for (int c = 0; c < Slab::kRunChunks; ++c, x = tile.after(x)) {
      prefetch.advance<Slab::kPrefetchLines>();
      const Held held(slab, run, c, factors + c * kChunkFactors);
      const auto* token = x;
      F32* sum = sums;
      const bool is_first = tile.from_zero && x == tile.x;
      const F32* earlier = is_first ? kZeros : sums;
      for (; token + kTogether <= x + tokens;
           token += kTogether, sum += kTogether * kPanelVectors) {
        held.template add<kTogether>(token, earlier, sum);
        earlier += is_first ? 0 : kTogether * kPanelVectors;
      }
      if (kTogether > 2 && token + 2 == x + tokens) held.template add<2>(token, earlier, sum);
      if (token + 1 == x + tokens) held.template add<1>(token, earlier, sum);
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
