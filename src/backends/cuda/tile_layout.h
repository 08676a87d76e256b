#pragma once

#include "backends/cuda/launch.h"
#include "weights/quant/coding.h"

// How weights lie in a GPU's memory: in tiles of 16 rows, in the order in which a warp's lanes hand
// them to the tensor cores. Of each chunk of 32 columns, a lane has a run of 8 in each of two rows:
// its quad's, and the one 8 further on.
namespace puna::cuda {

inline constexpr int kTileRows = 16;
// Matrices and activations are filled with zeros to multiples of these.
inline constexpr int kPaddedRows = 2 * kTileRows;
inline constexpr int kPaddedColumns = 128;

enum class Storage {
  planes,  // codes, cut into planes of 8, 4, 2 and 1 bits
  table,   // a word of nibbles for each run
  grid,    // the indices of each run, and its signs
  halves,
  float8,
  half_pairs,  // F32 as two F16s: the value, and its rounding error
};

// A k-block is the columns of a tile that a warp loads at once. It holds each lane's words of
// codes, and then each quad's words of scales.
struct TileLayout {
  Storage storage = Storage::halves;
  int chunks = 2;
  // The rest is as in a Coding.
  int bits = 0;
  int step = 1;
  int zero = 0;
  int block_chunks = 1;
  int chunk_groups = 1;
  bool has_minimum = false;
  ScaleType scale_type = ScaleType::none;
  Multiples multiples = Multiples::none;
  float unit = 1;
  Words<4> table = {};  // of signed bytes
  int span = 0;
  int index_bits = 0;
  bool has_signs = false;

  constexpr bool is_integer() const { return storage <= Storage::grid; }
  constexpr int run_bits() const {
    return storage == Storage::grid ? 8 / span * index_bits + (has_signs ? 8 : 0) : 8 * bits;
  }
  constexpr int code_words() const { return (2 * chunks * run_bits() + 31) / 32; }

  // Where a plane holds four codes: the `fragment`th word that a lane gives to the tensor cores.
  struct PlanePlace {
    int word;
    int shift;
    int code_shift;
  };
  constexpr PlanePlace plane_place(int width, int fragment) const {
    const int wider = bits & -(2 * width);
    return {wider * chunks / 2 + fragment * width / 8, fragment * width % 8, wider};
  }

  constexpr int scale_bits() const {
    return scale_type == ScaleType::half ? 16 : scale_type == ScaleType::exponent ? 8 : 0;
  }
  constexpr int multiple_bits() const {
    if (multiples == Multiples::none) return 0;
    if (multiples == Multiples::six_bits) return 6;
    return multiples == Multiples::nibble || multiples == Multiples::odd ? 4 : 8;
  }
  // In bits. `row` is 0 or 1, and `kind` is 1 for a minimum.
  constexpr int scale_at(int block, int row, int kind) const {
    return ((2 * block + row) * (has_minimum ? 2 : 1) + kind) * scale_bits();
  }
  constexpr int multiple_at(int group, int row, int kind) const {
    return scale_at(chunks / block_chunks, 0, 0) +
           ((2 * group + row) * (has_minimum ? 2 : 1) + kind) * multiple_bits();
  }
  constexpr int scale_words() const { return (multiple_at(chunks * chunk_groups, 0, 0) + 31) / 32; }

  constexpr int k_block_words() const { return kWarp * code_words() + kWarp / 4 * scale_words(); }
};

// Where word `index` of an owner's `count` lies. They go in fours, so that loads are wide.
constexpr int word_at(int count, int owners, int owner, int index) {
  return index < count / 4 * 4 ? (index / 4 * owners + owner) * 4 + index % 4
                               : index * owners + owner;
}

constexpr TileLayout layout_of(const Coding& coding) {
  TileLayout layout{.storage = coding.grid.span > 0 ? Storage::grid
                               : coding.has_table   ? Storage::table
                                                    : Storage::planes,
                    .chunks = coding.block == 256 ? 8 : 4,
                    .bits = coding.bits,
                    .step = coding.step,
                    .zero = coding.zero,
                    .block_chunks = coding.block / 32,
                    .chunk_groups = 32 / coding.group,
                    .has_minimum = coding.has_minimum,
                    .scale_type = coding.scale_type,
                    .multiples = coding.multiples,
                    .unit = coding.unit,
                    .span = coding.grid.span,
                    .index_bits = coding.grid.index_bits,
                    .has_signs = coding.grid.has_signs};
  for (int code = 0; coding.has_table && code < 16; ++code) {
    layout.table[code / 4] |= uint32_t(uint8_t(coding.value(code))) << code % 4 * 8;
  }
  return layout;
}

// The layouts of coding::kAll come first.
inline constexpr int kHalvesLayout = int(coding::kAll.size());
inline constexpr int kFloat8Layout = kHalvesLayout + 1;
inline constexpr int kHalfPairsLayout = kHalvesLayout + 2;
inline constexpr int kLayoutCount = kHalvesLayout + 3;

inline constexpr std::array<TileLayout, kLayoutCount> kLayouts = [] {
  std::array<TileLayout, kLayoutCount> all;
  for (int i = 0; i < kHalvesLayout; ++i) all[i] = layout_of(coding::kAll[i]);
  all[kHalvesLayout] = {.storage = Storage::halves, .bits = 16};
  all[kFloat8Layout] = {.storage = Storage::float8, .chunks = 4, .bits = 8};
  all[kHalfPairsLayout] = {.storage = Storage::half_pairs, .bits = 32};
  return all;
}();

// One chunk of the activations of 8 tokens, a quad's for each. The scales are by member: those of
// its two tokens, and then for codes their sums, times their scales.
struct CodeChunk {
  Words<2> codes[kWarp];
  Words<4> scales[4];
  Words<4> half_sums[4];  // of the first 16 codes, and then of the others
};
struct HalfChunk {
  Words<4> halves[kWarp];
  Words<4> rests[kWarp];
  Words<4> scales[4];
};

}  // namespace puna::cuda
