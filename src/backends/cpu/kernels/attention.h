#pragma once

#include "backends/cpu/kernels/bundle.h"
#include "backends/cpu/kernels/cache_pages.h"
#include "backends/cpu/kernels/float_tile.h"
#include "backends/cpu/kernels/integer_dot.h"

// Attention as two products, with a softmax between them.
namespace puna::cpu::PUNA_ISA {

inline constexpr int kQueryTileRows = 6;
static_assert(kSegmentCells == kFloatSlab, "a row of scores is the left side of a product");

// In this file, ranges and `own_cell` count cells from the start of a segment.
inline void adjust_scores(const Attend& op, int head, int own_cell, CellRange visible,
                          float* scores) {
  if (op.soft_cap > 0 || !op.slopes.empty()) {
    for (int at = visible.begin / kWidth * kWidth; at < visible.end; at += kWidth) {
      F32 score = load(scores + at);
      if (op.soft_cap > 0) score = op.soft_cap * Math::tanh(score / op.soft_cap);
      const I32 offset = lane_numbers() + (at - own_cell);
      if (!op.slopes.empty()) {
        score = fma(splat(-op.slopes[head]), to_float(offset < 0 ? -offset : offset), score);
      }
      store(scores + at, score);
    }
  }
  if (op.distance_biases.empty()) return;
  for (int at = visible.begin; at < visible.end; ++at) {
    scores[at] += distance_bias(op.distance_biases[head], at - own_cell);
  }
}

// Gives the scores of `span` that are not visible the lowest value. `span` has whole vectors.
PUNA_INLINE void mask_scores(float* scores, CellRange span, CellRange visible) {
  for (const CellRange edge : {CellRange{span.begin, visible.begin}, {visible.end, span.end}}) {
    for (int at = edge.begin / kWidth * kWidth; at < edge.end; at += kWidth) {
      const I32 cells = lane_numbers() + at;
      const I32 is_seen = (cells >= visible.begin) & (cells < visible.end);
      store(scores + at, is_seen ? load(scores + at) : splat(-INFINITY));
    }
  }
}

// Turns kRows rows of masked scores into weights. Writes each row's highest score and total weight,
// `stride` after those of the row before.
template <int kRows>
void softmax(float* scores, CellRange span, float* highest_and_total, size_t stride) {
  using Rows = Bundle<kRows>;
  Rows highest(-INFINITY);
  for (int at = span.begin; at < span.end; at += kWidth) {
    const Rows score = Rows::load(scores + at, kSegmentCells);
    highest = Rows::if_below(highest, score, score, highest);
  }
  PUNA_UNROLL
  for (int r = 0; r < kRows; ++r) highest[r] = splat(highest_lane(highest[r]));
  F32 lanes[kRows][kLaneVectors] = {};
  for (int at = span.begin; at < span.end; at += kLanes) {
    PUNA_UNROLL
    for (int v = 0; v < kLaneVectors; ++v) {
      float* const cells = scores + at + v * kWidth;
      Rows weights = Functions<Rows>::exp_in_range(Rows::load(cells, kSegmentCells) - highest);
      PUNA_UNROLL
      for (int r = 0; r < kRows; ++r) {
        store(cells + r * kSegmentCells, weights[r]);
        lanes[r][v] += weights[r];
      }
    }
  }
  PUNA_UNROLL
  for (int r = 0; r < kRows; ++r) {
    highest_and_total[r * stride] = highest[r][0];
    highest_and_total[r * stride + 1] = fold(lanes[r]);
  }
}

// The runs of `visible` that lie in the listed blocks. There are at most kSegmentCells / 2.
inline int find_runs(Kernels::Row blocks, int block_cells, int segment, CellRange visible,
                     CellRange* runs) {
  const int start = segment * kSegmentCells;
  const int first_block = (start + visible.begin) / block_cells;
  int count = 0;
  for (auto at = std::lower_bound(blocks.begin(), blocks.end(), float(first_block));
       at != blocks.end() && *at != IndexTopK::kNoBlock; ++at) {
    const int first = int(*at) * block_cells - start;
    const CellRange run{std::max(first, visible.begin), std::min(first + block_cells, visible.end)};
    if (run.empty()) break;
    if (count > 0 && runs[count - 1].end == run.begin) {
      runs[count - 1].end = run.end;
    } else {
      runs[count++] = run;
    }
  }
  return count;
}

// A few rows of a query block against one segment.
class QueryTile {
 public:
  QueryTile(const QueryBlock& block, int segment, int first_row, int rows, float* partials,
            Scratch& scratch)
      : block_(block),
        scratch_(scratch),
        first_page_(segment * (kSegmentCells / kPageCells)),
        first_row_(first_row),
        rows_(rows),
        value_width_(block.cached.shape.padded_value_width()),
        value_bytes_(block.cached.shape.value_bytes()),
        stride_(block.partial_stride()),
        partials_(partials + first_row * stride_),
        sharers_(first_row == 0 ? 1 : 0) {
    for (int r = 0; r < rows; ++r) {
      const CellRange cells = block.visible(first_row + r);
      const int start = segment * kSegmentCells;
      visible_[r] = {std::clamp(cells.begin - start, 0, kSegmentCells),
                     std::clamp(cells.end - start, 0, kSegmentCells)};
    }
  }

  void run() {
    std::fill_n(partials_, rows_ * stride_, 0.0F);
    const CellRange any{visible_[0].begin, visible_[rows_ - 1].end};
    if (any.empty()) return;
    score(any);
    for (int r = 0; r < rows_; ++r) {
      const int own_cell = block_.cell_of(first_row_ + r) - first_page_ * kPageCells;
      adjust_scores(*block_.op, block_.head_of(first_row_ + r), own_cell, visible_[r], scores_[r]);
    }
    weigh(any);
    // A row never multiplies a cell that it cannot see, not even by zero: it might hold a NaN.
    const int common_begin = visible_[rows_ - 1].begin;
    const int common_end = std::max(common_begin, visible_[0].end);
    for (int r = 0; r < rows_; ++r) {
      mix(r, 1, {visible_[r].begin, std::min(visible_[r].end, common_begin)}, 0);
    }
    mix(0, rows_, {common_begin, common_end}, sharers_);
    for (int r = 0; r < rows_; ++r) mix(r, 1, {common_end, visible_[r].end}, 0);
  }

  // For rows of one token, which has a list of blocks. It reads only the vectors of keys that hold
  // a chosen cell, and only the chosen values.
  void run_chosen() {
    std::fill_n(partials_, rows_ * stride_, 0.0F);
    CellRange found[kSegmentCells / 2];
    const int count = find_runs(block_.chosen[first_row_ / block_.heads], block_.op->block_cells,
                                first_page_ * kPageCells / kSegmentCells, visible_[0], found);
    if (count == 0) return;
    if (count > 1 || found[0].end - found[0].begin < kPageCells) sharers_ = 0;
    for (int i = 0, next = 0; i < count; i = next) {
      for (next = i + 1; next < count; ++next) {
        if (found[next].begin >= round_up(found[next - 1].end, kLanes) + kLanes) break;
      }
      score({found[i].begin, found[next - 1].end});
    }
    const CellRange span{found[0].begin, found[count - 1].end};
    const int own_cell = block_.cell_of(first_row_) - first_page_ * kPageCells;
    for (int r = 0; r < rows_; ++r) {
      float* const scores = scores_[r];
      const auto fill_gaps = [&](float score) {
        for (int i = 1; i < count; ++i) {
          std::fill(scores + found[i - 1].end, scores + found[i].begin, score);
        }
      };
      fill_gaps(0);  // zeroes the cells outside the chosen blocks
      adjust_scores(*block_.op, block_.head_of(first_row_ + r), own_cell, span, scores);
      fill_gaps(-INFINITY);
      visible_[r] = span;
    }
    weigh(span);
    for (int i = 0; i < count; ++i) mix(0, rows_, found[i], sharers_);
  }

 private:
  // The softmax of each row's visible scores, which all lie in `any`.
  void weigh(CellRange any) {
    constexpr int kTogether = kRegisters == 32 ? 3 : 2;
    const CellRange span{any.begin / kLanes * kLanes, round_up(any.end, kLanes)};
    for (int r = 0; r < rows_; ++r) mask_scores(scores_[r], span, visible_[r]);
    float* const results = partials_ + value_width_;
    int r = 0;
    for (; r + kTogether <= rows_; r += kTogether) {
      softmax<kTogether>(scores_[r], span, results + r * stride_, stride_);
    }
    for (; r < rows_; ++r) softmax<1>(scores_[r], span, results + r * stride_, stride_);
    for (r = 0; r < rows_; ++r) {
      if (visible_[r].empty()) results[r * stride_ + 1] = 0;
    }
  }

  // Copies columns of a query, scaled, and padded with zeros to a whole chunk.
  void load_query(int tile_row, int column, int depth, float* out) const {
    const int row = first_row_ + tile_row;
    const float* query = block_.queries.row(row / block_.heads) +
                         row % block_.heads * block_.cached.shape.key_width + column;
    for (int i = 0; i < round_up(depth, kChunk); i += kWidth) {
      store(out + i, load_first(query + i, depth - i) * block_.op->scale);
    }
  }

  void score(CellRange cells) {
    const Format* format = block_.cached.shape.formats.keys;
    if (format->is_integer()) return score_integers(family(*format), cells);
    return format == &kF16 ? score_floats<Half>(cells) : score_floats<BFloat>(cells);
  }

  // What to prefetch after a page of keys: the next keys, or else the first values.
  const uint8_t* read_after_keys(int page, CellRange cells) const {
    return (page + 1) * kPageCells < cells.end
               ? block_.cached.keys(first_page_ + page + 1)
               : block_.cached.values(first_page_ + cells.begin / kPageCells);
  }

  template <class Element>
  void score_floats(CellRange cells) {
    const int key_width = block_.cached.shape.key_width;
    for (int column = 0; column < key_width; column += kFloatSlab) {
      const int depth = std::min(kFloatSlab, key_width - column);
      alignas(kCacheLine) float queries[kQueryTileRows][kFloatSlab];
      for (int r = 0; r < rows_; ++r) load_query(r, column, depth, queries[r]);
      for (int page = cells.begin / kPageCells; page * kPageCells < cells.end; ++page) {
        const int begin = std::max(cells.begin / kLanes * kLanes, page * kPageCells);
        const int end = std::min(round_up(cells.end, kLanes), (page + 1) * kPageCells);
        Prefetch prefetch{address_of(read_after_keys(page, cells))};
        const FloatProduct<Element> product{
            .left = queries[0],
            .right = reinterpret_cast<const Element*>(block_.cached.keys(first_page_ + page)) +
                     size_t(begin % kPageCells) * key_width + size_t(column) * kWidth,
            .right_step = kWidth,
            .right_vector_step = size_t(key_width) * kWidth,
            .depth = depth,
            .sums = scores_[0] + begin,
            .sums_stride = kSegmentCells,
            .from_zero = column == 0,
        };
        float_rows<kQueryTileRows, 4, 1>(rows_, (end - begin) / kWidth, product, prefetch,
                                         sharers_);
      }
    }
  }

  // Scores quantized keys with the matmul kernel: the keys as weights, the queries as activations.
  void score_integers(const Family& own, CellRange cells) {
    const CacheShape& shape = block_.cached.shape;
    const int width = shape.padded_key_width();
    const Activations queries =
        own.tokens_in(scratch_.reserve<uint8_t>(rows_ * own.token_bytes(width)), rows_, 0, rows_);
    for (int column = 0; column < width; column += kIntegerSlab) {
      const int depth = std::min(kIntegerSlab, shape.key_width - column);
      alignas(kCacheLine) float scaled[kQueryTileRows][kIntegerSlab];
      const float* rows[kQueryTileRows];
      for (int r = 0; r < rows_; ++r) {
        load_query(r, column, depth, scaled[r]);
        rows[r] = scaled[r];
      }
      own.prepare(rows, round_up(depth, kChunk), own.from_column(queries, column));
    }
    const size_t panel_bytes = kPanelRows * shape.key_bytes();
    for (int first = cells.begin / kPanelRows * kPanelRows; first < cells.end;
         first += kPanelRows) {
      const int page = first / kPageCells;
      const size_t offset = first % kPageCells / kPanelRows * panel_bytes;
      alignas(kCacheLine) float sums[kQueryTileRows][kPanelRows];
      own.multiply(block_.cached.keys(first_page_ + page) + offset, width, queries, sums[0],
                   read_after_keys(page, cells) + offset);
      for (int r = 0; r < rows_; ++r) std::copy_n(sums[r], kPanelRows, scores_[r] + first);
    }
  }

  void mix(int first, int rows, CellRange cells, int sharers) {
    const CacheShape& shape = block_.cached.shape;
    const Format* format = shape.formats.values;
    for (int begin = cells.begin, end = 0; begin < cells.end; begin = end) {
      end = std::min(cells.end, round_up(begin + 1, kPageCells));
      const int page = first_page_ + begin / kPageCells;
      const uint8_t* values = block_.cached.values(page) + begin % kPageCells * value_bytes_;
      Prefetch prefetch{address_of(read_after_values(page, end < cells.end))};
      const auto add = [&]<class Element>(const Element* right, size_t step, int column,
                                          int columns, int slowness) {
        const FloatProduct<Element> product{
            .left = scores_[first] + begin,
            .right = right,
            .right_step = step,
            .right_vector_step = kWidth,
            .depth = end - begin,
            .sums = partials_ + first * stride_ + column,
            .sums_stride = stride_,
            .from_zero = false,
        };
        float_rows<kQueryTileRows, 4, 1>(rows, divide_up(columns, kWidth), product, prefetch,
                                         sharers * slowness);
      };
      if (format == &kF16) {
        add(reinterpret_cast<const Half*>(values), value_width_, 0, shape.value_width, 1);
      } else if (format == &kBF16) {
        add(reinterpret_cast<const BFloat*>(values), value_width_, 0, shape.value_width, 1);
      } else {
        for (int column = 0; column < shape.value_width;
             column += kChunk, values += format->block_bytes) {
          alignas(kCacheLine) float decoded[kPageCells * kChunk];
          value_decoder (*format)(values, value_bytes_, end - begin, decoded);
          add(decoded, kChunk, column, kChunk, int(kChunk * sizeof(float)) / format->block_bytes);
        }
      }
    }
  }

  // What to prefetch after a page of values: more values, or the next segment's or head's keys.
  const uint8_t* read_after_values(int page, bool segment_goes_on) const {
    const CachedHead& cached = block_.cached;
    if (segment_goes_on) return cached.values(page + 1);
    if (size_t(page) + 1 < cached.pages.size()) return cached.keys(page + 1);
    return cached.values(block_.visible(0).begin / kPageCells) + kPageCells * value_bytes_;
  }

  alignas(kCacheLine) float scores_[kQueryTileRows][kSegmentCells];
  CellRange visible_[kQueryTileRows];
  const QueryBlock& block_;
  Scratch& scratch_;
  int first_page_;
  int first_row_;
  int rows_;
  size_t value_width_;
  size_t value_bytes_;
  size_t stride_;
  float* partials_;
  int sharers_;  // tiles that share the prefetch; the first brings the segment in
};

inline void attend_segment(const QueryBlock& block, int segment, float* partials,
                           Scratch& scratch) {
  if (block.op->block_cells > 0) {
    const Tiling heads(block.heads, kQueryTileRows);
    for (int row = 0; row < block.rows(); row += block.heads) {
      for (int tile = 0; tile < heads.tiles; ++tile) {
        QueryTile(block, segment, row + heads.first(tile), heads.rows(tile), partials, scratch)
            .run_chosen();
      }
    }
    return;
  }
  const Tiling tiling(block.rows(), kQueryTileRows);
  for (int tile = 0; tile < tiling.tiles; ++tile) {
    QueryTile(block, segment, tiling.first(tile), tiling.rows(tile), partials, scratch).run();
  }
}

inline void merge_segment(const QueryBlock& block, const float* partials, bool first,
                          float* merged) {
  const size_t stride = block.partial_stride();
  const int width = block.cached.shape.padded_value_width();
  for (int row = 0; row < block.rows(); ++row, partials += stride, merged += stride) {
    float& highest = merged[width];
    float& total = merged[width + 1];
    const std::vector<float>& sinks = block.op->sinks;
    if (first && sinks.empty() && partials[width + 1] > 0) {
      // What merging with nothing gives. The sum turns -0 into 0.
      for (size_t i = 0; i < stride; i += kWidth) store(merged + i, load(partials + i) + 0.0F);
      continue;
    }
    if (first) {
      std::fill_n(merged, stride, 0.0F);
      highest = sinks.empty() ? -INFINITY : sinks[block.head_of(row)];
      total = sinks.empty() ? 0 : 1;
    }
    if (partials[width + 1] == 0) continue;  // the row sees nothing of this segment
    const float merged_highest = std::max(highest, partials[width]);
    const F32 earlier = exp(splat(highest - merged_highest));
    const F32 later = exp(splat(partials[width] - merged_highest));
    for (int i = 0; i < width; i += kWidth) {
      store(merged + i, fma(load(merged + i), earlier, load(partials + i) * later));
    }
    total = __builtin_fmaf(total, earlier[0], partials[width + 1] * later[0]);
    highest = merged_highest;
  }
}

inline void finish_attention(const QueryBlock& block, const float* merged) {
  const int width = block.cached.shape.value_width;
  const size_t stride = block.partial_stride();
  const int total_at = block.cached.shape.padded_value_width() + 1;
  for (int row = 0; row < block.rows(); ++row, merged += stride) {
    float* out = block.out.row(row / block.heads) + row % block.heads * width;
    for (int i = 0; i < width; i += kWidth) {
      store_first(out + i, load(merged + i) / merged[total_at], width - i);
    }
  }
}

}  // namespace puna::cpu::PUNA_ISA
