#pragma once

#include "backends/cpu/kernels/file_blocks.h"

// The same as file_blocks.h, for the formats on a grid.
namespace puna::cpu::PUNA_ISA {

template <Coding kCoding>
class FileGrid {
 public:
  PUNA_INLINE explicit FileGrid(FileRows from) {
    from.read(0, kPieceBytes, start_);
    from.read(kIsIq1M ? 0 : 2, kBytes, words_);
  }

  // The block's scale, in the low 16 bits of each lane.
  PUNA_INLINE U32 scale() const {
    if constexpr (!kIsIq1M) return start_[0];
    return bits(396, 4) | bits(412, 4) << 4 | bits(428, 4) << 8 | bits(444, 4) << 12;
  }

  PUNA_INLINE U32 index(int i) const {
    if constexpr (kIsIq1S) {
      const int own = 256 + i / 4 * 16;
      return bits(8 * i, 8) | bits(own + i % 4 * 3, 3) << 8 | bits(own + 15, 1) << 11;
    }
    if constexpr (kIsIq1M) return bits(8 * i, 8) | bits(256 + 4 * i, 4) << 8;
    if constexpr (kIsIq2Xxs) return bits(i / 4 * 64 + i % 4 * 8, 8);
    if constexpr (kIsIq2Xs) return bits(16 * i, 9);
    if constexpr (kIsIq2S) return bits(8 * i, 8) | bits(512 + 2 * i, 2) << 8;
    if constexpr (kIsIq3S) return bits(8 * i, 8) | bits(512 + i, 1) << 8;
    return bits(8 * i, 8);
  }

  // The signs of a run of eight weights.
  PUNA_INLINE U32 signs(int run) const {
    if constexpr (kIsIq2S || kIsIq3S) return bits((kIsIq2S ? 256 : 576) + 8 * run, 8);
    const U32 seven = bits(kIsIq2Xs ? 16 * run + 9 : xxs_word(run / 4) + run % 4 * 7, 7);
    U32 parity = seven ^ seven << 4;
    parity ^= parity << 2;
    return seven | ((parity ^ parity << 1) & 0x80);
  }

  // Half of a group's multiple, rounded down.
  PUNA_INLINE U32 nibble(int group) const {
    if constexpr (kIsIq1S) return bits(256 + 16 * group + 12, 3);
    if constexpr (kIsIq1M) return bits(384 + group / 4 * 16 + group % 4 * 3, 3);
    if constexpr (kIsIq2Xxs || kIsIq3Xxs) return bits(xxs_word(group) + 28, 4);
    return bits(8 * kBytes - 4 * (kCoding.groups() - group), 4);
  }

 private:
  static constexpr bool kIsIq1S = kCoding == coding::kIQ1_S;
  static constexpr bool kIsIq1M = kCoding == coding::kIQ1_M;
  static constexpr bool kIsIq2Xxs = kCoding == coding::kIQ2_XXS;
  static constexpr bool kIsIq2Xs = kCoding == coding::kIQ2_XS;
  static constexpr bool kIsIq2S = kCoding == coding::kIQ2_S;
  static constexpr bool kIsIq3Xxs = kCoding == coding::kIQ3_XXS;
  static constexpr bool kIsIq3S = kCoding == coding::kIQ3_S;
  // A block's size, without a scale at its start.
  static constexpr int kBytes = kIsIq1S     ? 48
                                : kIsIq1M   ? 56
                                : kIsIq2Xxs ? 64
                                : kIsIq2Xs  ? 72
                                : kIsIq2S   ? 80
                                : kIsIq3Xxs ? 96
                                            : 108;

  static constexpr int xxs_word(int group) {
    return kIsIq2Xxs ? 64 * group + 32 : 512 + 32 * group;
  }
  PUNA_INLINE U32 bits(int first, int count) const { return bits_at(words_, first, count); }

  U32 start_[4];
  U32 words_[kBytes / 4];
};

}  // namespace puna::cpu::PUNA_ISA
