#include "backends/cuda/tile_packer.h"

#include <cmath>

#include "base/numbers.h"

namespace puna::cuda {
namespace {

constexpr int kQuads = kWarp / 4;

// One k-block of a tile, by lane and by quad.
class KBlockWriter {
 public:
  explicit KBlockWriter(const TileLayout& layout) : layout_(layout) {}

  void add_block(const Block& block, int index, int row) {
    const int first_chunk = index * layout_.block_chunks;
    for (int run = 0; run < 4 * layout_.block_chunks; ++run) {
      add_run(block, run, first_chunk + run / 4, row / kQuads, lane_of(row, run));
    }
    const int groups = layout_.block_chunks * layout_.chunk_groups;
    for (int kind = 0; kind < (layout_.has_minimum ? 2 : 1); ++kind) {
      uint32_t* words = scales_[row % kQuads];
      put(words, layout_.scale_at(index, row / kQuads, kind), layout_.scale_bits(),
          uint32_t(kind == 0 ? block.scale : block.minimum));
      for (int group = 0; layout_.multiples != Multiples::none && group < groups; ++group) {
        const uint8_t multiple =
            (kind == 0 ? block.scale_multiples : block.minimum_multiples)[group];
        put(words, layout_.multiple_at(index * groups + group, row / kQuads, kind),
            layout_.multiple_bits(), layout_.multiples == Multiples::odd ? multiple / 2 : multiple);
      }
    }
  }

  // With `is_rest`, the second halves of pairs.
  void add_halves(std::span<const Half> halves, int row, bool is_rest) {
    for (int i = 0; i < int(halves.size()); ++i) {
      const auto bits = uint32_t(halves[i]);
      uint32_t* words = lane_of(row, i / 8) + i / 32 * (layout_.bits / 2);
      const int pair = i % 8 / 2;
      if (layout_.storage == Storage::float8) {
        words[pair] |= ((bits >> 8 & 0x80) | (bits >> 7 & 0x7F))
                       << (i % 2 * 16 + (row < kQuads ? 8 : 0));
      } else {
        words[(is_rest ? 8 : 0) + 2 * pair + row / kQuads] |= bits << i % 2 * 16;
      }
    }
  }

  void write(uint32_t* out) const {
    const int code_words = layout_.code_words();
    const int scale_words = layout_.scale_words();
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < code_words; ++i)
        out[word_at(code_words, kWarp, lane, i)] = codes_[lane][i];
    }
    for (int quad = 0; quad < kQuads; ++quad) {
      for (int i = 0; i < scale_words; ++i) {
        out[kWarp * code_words + word_at(scale_words, kQuads, quad, i)] = scales_[quad][i];
      }
    }
  }

 private:
  uint32_t* lane_of(int row, int run) { return codes_[row % kQuads * 4 + run % 4]; }

  static void put(uint32_t* words, int first, int count, uint32_t bits) {
    const uint64_t placed = uint64_t{bits & ((1U << count) - 1)} << first % 32;
    words[first / 32] |= uint32_t(placed);
    words[first / 32 + 1] |= uint32_t(placed >> 32);
  }

  void add_run(const Block& block, int run, int chunk, int row, uint32_t* words) const {
    const uint8_t* codes = &block.codes[size_t{8} * run];
    if (layout_.storage == Storage::table) {
      for (int i = 0; i < 8; ++i) words[2 * chunk + row] |= uint32_t{codes[i]} << 4 * i;
    } else if (layout_.storage == Storage::grid) {
      const int indices = 8 / layout_.span;
      uint32_t bits = 0;
      for (int i = 0; i < indices; ++i) {
        bits |= uint32_t{block.indices[run * indices + i]} << i * layout_.index_bits;
      }
      for (int i = 0; layout_.has_signs && i < 8; ++i) {
        bits |= uint32_t{codes[i]} >> 3 << (indices * layout_.index_bits + i);
      }
      put(words, (2 * chunk + row) * layout_.run_bits(), layout_.run_bits(), bits);
    } else {
      add_to_planes(load_unaligned<uint32_t>(codes), 4 * chunk + row, words);
      add_to_planes(load_unaligned<uint32_t>(codes + 4), 4 * chunk + 2 + row, words);
    }
  }

  void add_to_planes(uint32_t codes, int fragment, uint32_t* words) const {
    if (layout_.bits == 8) words[fragment] = codes ^ 0x80808080;
    for (int width = 4; width > 0; width /= 2) {
      if ((layout_.bits & width) == 0) continue;
      const auto [word, shift, code_shift] = layout_.plane_place(width, fragment);
      words[word] |= (codes >> code_shift & ((1U << width) - 1) * 0x01010101) << shift;
    }
  }

  const TileLayout& layout_;
  uint32_t codes_[kWarp][32] = {};
  uint32_t scales_[kQuads][16] = {};
};

// Brings a row into the range of halves, and gives what it must then be multiplied by.
float rescale(const Format& format, std::span<float> row) {
  float largest = 0;
  bool is_finite = true;
  for (const float value : row) {
    largest = std::max(largest, std::abs(value));
    is_finite &= std::isfinite(value);
  }
  // E4M3's bits, moved into a half, stand for 256 times less.
  const int exponent = &format == &kF8_E4M3 ? 8 : std::max(std::ilogb(largest), -100) - 14;
  if (!is_finite) return NAN;
  const float inverse = std::ldexp(1.0F, -exponent);
  for (float& value : row) value *= inverse;
  return 1 / inverse;
}

// Each row's halves, and then for pairs its rests.
std::vector<Half> halves_of(const Tensor& matrix, const uint8_t* bytes, int rows, size_t padded,
                            float* factors) {
  const Format& format = *matrix.format;
  std::vector<Half> halves(2 * padded * rows);
  std::vector<float> values(matrix.columns());
  for (int row = 0; row < rows; ++row, bytes += matrix.row_bytes()) {
    Half* own = &halves[2 * padded * row];
    if (&format == &kF16) {
      std::memcpy(own, bytes, matrix.row_bytes());
      continue;
    }
    format.decode(bytes, values);
    factors[row] *= rescale(format, values);
    for (size_t i = 0; i < values.size(); ++i) {
      own[i] = to_half(values[i]);
      if (&format == &kF32) own[padded + i] = to_half(values[i] - widen(own[i]));
    }
  }
  return halves;
}

}  // namespace

int layout_index(const Format& format) {
  if (format.is_integer())
    return int(std::ranges::find(coding::kAll, format.coding) - coding::kAll.begin());
  return &format == &kF32 ? kHalfPairsLayout : &format == &kF8_E4M3 ? kFloat8Layout : kHalvesLayout;
}

int k_blocks_of(const Tensor& matrix) {
  return divide_up(matrix.columns(), 32 * kLayouts[layout_index(*matrix.format)].chunks);
}

size_t tile_words(const Tensor& matrix) {
  return size_t(k_blocks_of(matrix)) * kLayouts[layout_index(*matrix.format)].k_block_words();
}

bool has_factors(const Tensor& matrix) {
  return matrix.factor != 1 || !(matrix.format->is_integer() || matrix.format == &kF16);
}

void pack_tile(const Tensor& matrix, int first_row, uint32_t* words, float* factors) {
  const Format& format = *matrix.format;
  const TileLayout& layout = kLayouts[layout_index(format)];
  const int rows = std::clamp(matrix.rows() - first_row, 0, kTileRows);
  const int k_blocks = k_blocks_of(matrix);
  const size_t columns = size_t{32} * layout.chunks;
  const size_t padded = columns * k_blocks;
  std::vector<uint8_t> buffer;
  const uint8_t* bytes = rows > 0 ? matrix.read_rows(first_row, rows, buffer) : nullptr;
  std::fill_n(factors, rows, matrix.factor);
  const std::vector<Half> halves =
      format.is_integer() ? std::vector<Half>() : halves_of(matrix, bytes, rows, padded, factors);

  Block block{};
  for (int k_block = 0; k_block < k_blocks; ++k_block, words += layout.k_block_words()) {
    KBlockWriter writer(layout);
    const size_t first = k_block * columns;
    const size_t end = std::min<size_t>(first + columns, matrix.columns());
    for (int row = 0; row < rows; ++row) {
      for (size_t at = first; format.is_integer() && at < end; at += format.block_weights) {
        format.unpack(bytes + row * matrix.row_bytes() + format.bytes_for(at), block);
        writer.add_block(block, int(at - first) / format.block_weights, row);
      }
      for (int part = 0; !format.is_integer() && part < divide_up(layout.bits, 16); ++part) {
        writer.add_halves({&halves[(2 * row + part) * padded + first], columns}, row, part == 1);
      }
    }
    writer.write(words);
  }
}

std::vector<int8_t> grid_values(const Coding& coding) {
  const Grid& grid = coding.grid;
  std::vector<int8_t> values;
  for (int index = 0; grid.span > 0 && index < 1 << grid.index_bits; ++index) {
    for (int i = 0; i < grid.span; ++i) {
      values.push_back(
          int8_t(coding.value(int(grid.entries[index] >> (i % 4 * 8 + i / 4 * 4) & 15))));
    }
  }
  return values;
}

}  // namespace puna::cuda
