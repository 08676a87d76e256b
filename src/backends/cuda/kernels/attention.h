#pragma once

#include "backends/cuda/kernels/cells.h"
#include "backends/cuda/kernels/softmax.h"

namespace puna::cuda {

// A block takes up to 64 queries of one cached head through its pages, 16 to a warp, for up to 128
// columns of the values. Queries, keys and values meet as halves in shared memory.
class Attention {
 public:
  using Arguments = AttentionArguments;
  static constexpr int kThreads = kAttentionThreads;
  static constexpr int kResidentBlocks = 2;

  PUNA_DEVICE static void run(const Arguments& args) {
    PUNA_SHARED Slabs slabs;
    const StepData& step = *at(args.step);
    const int pages = args.splits ? step.most_pages : 1;
    const int parts = divide_up(args.cache.value_width, kSlabColumns);
    const int tiles = divide_up(step.longest_run * args.group, kQueryTile);
    const int items = args.cache.heads * parts * pages * step.run_count * tiles;
    for (int item = block_index(); item < items; item += block_count()) {
      int rest = item;
      const auto take = [&](int count) {
        const int index = rest % count;
        rest /= count;
        return index;
      };
      const int head = take(args.cache.heads);
      const int first_column = take(parts) * kSlabColumns;
      const int page = take(pages);
      // The last runs see the most cells, so they start first.
      const Span span = at(step.runs)[step.run_count - 1 - take(step.run_count)];
      const int queries = least(kQueryTile, span.rows * args.group - rest * kQueryTile);
      if (queries <= 0) continue;
      Attention(args, step, slabs, span, head, rest * kQueryTile, queries, first_column)
          .attend(page);
    }
  }

 private:
  static constexpr int kRuns = kSlabColumns / 8;

  struct Slab {
    Words<4> runs[kPageCells][kRuns];

    // An XOR swizzle, so that the rows of an 8 by 8 square lie in different banks.
    PUNA_DEVICE Words<4>* operator()(int row, int run) { return &runs[row][run ^ (row & 7)]; }
  };
  struct Slabs {
    Slab queries;
    Slab keys;
    Slab values;
  };

  // Each lane has two queries: its quad's, and the one 8 further on.
  struct Query {
    int row;
    int head;
    bool exists;
  };
  using Scores = float[kPageCells / 8][4];

  PUNA_DEVICE Attention(const Arguments& args, const StepData& step, Slabs& slabs, const Span& span,
                        int head, int first_query, int queries, int first_column)
      : args_(args),
        step_(step),
        slabs_(slabs),
        span_(span),
        head_(head),
        first_query_(first_query),
        queries_(queries),
        first_column_(first_column),
        cells_{visible(query(0).row).begin, visible(query(queries - 1).row).end} {}

  // An index past the last query repeats the last.
  PUNA_DEVICE Query query(int index) const {
    const int place = first_query_ + least(index, queries_ - 1);
    return {span_.first_row + place / args_.group, head_ * args_.group + place % args_.group,
            index < queries_};
  }
  PUNA_DEVICE Cells visible(int row) const {
    return visible_cells(args_.sees, args_.cache.window, span_, cell_of(span_, row));
  }
  PUNA_DEVICE bool has_queries() const { return 16 * warp_index() < queries_; }

  PUNA_DEVICE void stage_queries(int first_column) {
    const int width = args_.cache.key_width;
    for (int i = thread_index(); i < round_up(queries_, 16) * kRuns; i += kThreads) {
      const Query own = query(i / kRuns);
      const float* from = row_of(args_.queries, own.row) + own.head * width;
      const int first = first_column + i % kRuns * 8;
      float run[8];
      PUNA_UNROLL
      for (int j = 0; j < 8; ++j) run[j] = first + j < width ? from[first + j] * args_.scale : 0;
      // For quantized keys, the query is quantized as activations are for quantized weights.
      if (args_.cache.keys.bits < 16) {
        const float scale = quantize_run(run, args_.cache.keys.largest_code);
        PUNA_UNROLL
        for (float& value : run) value *= scale;
      }
      *slabs_.queries(i / kRuns, i % kRuns) = pack_run(run);
    }
  }

  // Cells that no query sees may hold anything, so they become zeros.
  PUNA_DEVICE void stage_cells(Slab& slab, const CellFormat& format, uint8_t* first_cell, int page,
                               int first_column, int width) {
    const CacheView& cache = args_.cache;
    const int run = thread_index() % kRuns;
    const int first = first_column + 8 * run;
    if (first >= round_up(width, 16)) return;
    const bool is_as_needed =
        format.bits == 16 && !format.is_bfloat && (cache.key_bytes | cache.cell_bytes) % 16 == 0;
    for (int row = thread_index() / kRuns; row < kPageCells; row += kThreads / kRuns) {
      const int cell = page * kPageCells + row;
      uint8_t* bytes = first_cell + row * cache.cell_bytes;
      if (cell < cells_.begin || cell >= cells_.end || first >= width) {
        *slab(row, run) = {};
      } else if (is_as_needed) {
        start_copy(slab(row, run), reinterpret_cast<const Words<4>*>(bytes + 2 * first));
      } else {
        *slab(row, run) = decode_run(format, bytes, first, width);
      }
    }
  }

  PUNA_DEVICE void score(int page, bool is_first, Scores& scores) {
    const CacheView& cache = args_.cache;
    uint8_t* keys = page_of(step_, span_, cache.stream, page) + cell_offset(cache, head_, 0);
    const int lane = lane_index();
    for (int first = 0; first < cache.key_width; first += kSlabColumns) {
      barrier();
      stage_cells(slabs_.keys, cache.keys, keys, page, first, cache.key_width);
      if (first == 0) {
        stage_cells(slabs_.values, cache.values, keys + cache.key_bytes, page, first_column_,
                    cache.value_width);
      }
      if (is_first || cache.key_width > kSlabColumns) stage_queries(first);
      wait_for_copies();
      barrier();
      const int runs = has_queries() ? least(kRuns, divide_up(cache.key_width - first, 8)) : 0;
      for (int run = 0; run < runs; run += 2) {
        const Words<4> queries =
            load_squares<false>(slabs_.queries(16 * warp_index() + lane % 16, run + lane / 16));
        PUNA_UNROLL
        for (int octet = 0; octet < kPageCells / 8; octet += 2) {
          const Words<4> cells = load_squares<false>(
              slabs_.keys(8 * (octet + lane / 16) + lane % 8, run + lane / 8 % 2));
          multiply_halves(scores[octet], queries, {{cells[0], cells[1]}});
          multiply_halves(scores[octet + 1], queries, {{cells[2], cells[3]}});
        }
      }
    }
  }

  // A bit for each cell of the page from `begin` to `end`.
  PUNA_DEVICE static uint64_t bits_between(int page, int begin, int end) {
    const int low = most(begin - page * kPageCells, 0);
    const int high = least(end - page * kPageCells, int{kPageCells});
    return low < high ? ~uint64_t{0} >> (kPageCells - (high - low)) << low : 0;
  }

  PUNA_DEVICE uint64_t cells_in_view(int row, int page) const {
    const Cells cells = visible(row);
    const uint64_t in_range = bits_between(page, cells.begin, cells.end);
    const int size = args_.block_cells;
    if (size == 0) return in_range;
    const float* list = row_of(args_.blocks, row);
    const int first_block = page * kPageCells / size;
    const int last_block = (page * kPageCells + kPageCells - 1) / size;
    int next = 0;
    for (int end = args_.blocks.width; next < end;) {
      const int middle = (next + end) / 2;
      list[middle] < float(first_block) ? next = middle + 1 : end = middle;
    }
    uint64_t chosen = 0;
    for (; next < args_.blocks.width && list[next] <= float(last_block); ++next) {
      chosen |= bits_between(page, int(list[next]) * size, (int(list[next]) + 1) * size);
    }
    return in_range & chosen;
  }

  PUNA_DEVICE float adjusted(float score, int head, int offset) const {
    if (args_.soft_cap > 0) score = args_.soft_cap * ScalarFunctions::tanh(score / args_.soft_cap);
    if (args_.slopes) score = fmaf(-at(args_.slopes)[head], fabsf(float(offset)), score);
    if (!args_.distance_biases) return score;
    const int reach = args_.bias_reach;
    return score + at(args_.distance_biases)[head * (2 * reach + 1) + reach +
                                             least(most(offset, -reach), reach)];
  }

  // Turns the scores of one of the lane's queries into weights.
  PUNA_DEVICE Softmax weigh(const Query& own, int which, int page, Scores& scores) const {
    const int first = lane_index() % 4 * 2;
    const uint64_t in_view = cells_in_view(own.row, page) >> first;
    const auto for_each_score = [&](auto change) {
      PUNA_UNROLL
      for (int i = 0; i < kPageCells / 4; ++i) {
        change(scores[i / 2][2 * which + i % 2], i / 2 * 8 + i % 2);
      }
    };
    if (args_.soft_cap > 0 || args_.slopes || args_.distance_biases) {
      const int offset = page * kPageCells + first - cell_of(span_, own.row);
      for_each_score(
          [&](float& score, int cell) { score = adjusted(score, own.head, offset + cell); });
    }
    Softmax softmax;
    for_each_score([&](float& score, int cell) {
      if ((in_view >> cell & 1) != 0) softmax.highest = most(softmax.highest, score);
    });
    softmax.highest = most_over<4>(softmax.highest);
    for_each_score([&](float& score, int cell) {
      score = (in_view >> cell & 1) != 0 ? softmax_weight(score, softmax.highest) : 0;
      softmax.total += score;
    });
    softmax.total = sum_over<4>(softmax.total);
    return softmax;
  }

  // Calls take(run, sums) with the weighted sums of each run of columns.
  template <class Take>
  PUNA_DEVICE void mix(const Scores& weights, Take take) {
    Words<4> halves[kPageCells / 16];
    PUNA_UNROLL
    for (int i = 0; i < kPageCells / 4; ++i) {
      halves[i / 4][i % 4] = pack_halves(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
    }
    PUNA_UNROLL
    for (int run = 0; run < kRuns; run += 2) {
      if (first_column_ + 8 * run >= args_.cache.value_width) break;
      float sums[2][4] = {};
      PUNA_UNROLL
      for (int i = 0; i < kPageCells / 16; ++i) {
        const Words<4> cells =
            load_squares<true>(slabs_.values(16 * i + lane_index() % 16, run + lane_index() / 16));
        multiply_halves(sums[0], halves[i], {{cells[0], cells[1]}});
        multiply_halves(sums[1], halves[i], {{cells[2], cells[3]}});
      }
      take(run, sums[0]);
      take(run + 1, sums[1]);
    }
  }

  // With `splits`, attends only to `only_page`.
  PUNA_DEVICE void attend(int only_page) {
    const int first_page =
        args_.splits ? most(only_page, cells_.first_page()) : cells_.first_page();
    const int end_page = args_.splits ? least(only_page + 1, cells_.end_page()) : cells_.end_page();
    if (args_.splits && first_page >= end_page) return;
    const int first = 16 * warp_index() + lane_index() / 4;
    const Query own[2] = {query(first), query(first + 8)};
    Softmax softmax[2] = {Softmax::start(args_.sinks, own[0].head),
                          Softmax::start(args_.sinks, own[1].head)};
    float out[kRuns][4] = {};
    for (int page = first_page; page < end_page; ++page) {
      Scores scores = {};
      score(page, page == first_page, scores);
      if (!has_queries()) continue;
      Blend blends[2];
      PUNA_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Softmax part = weigh(own[i], i, page, scores);
        blends[i] = args_.splits ? Blend{0, 1} : softmax[i].merge(part);
        if (args_.splits) softmax[i] = part;
      }
      mix(scores, [&](int run, const float(&sums)[4]) {
        PUNA_UNROLL
        for (int i = 0; i < 4; ++i) out[run][i] = blends[i / 2](out[run][i], sums[i]);
      });
    }
    PUNA_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (own[i].exists) store(own[i], i, first_page, softmax[i], out);
    }
  }

  PUNA_DEVICE void store(const Query& own, int which, int page, Softmax softmax,
                         const float (&out)[kRuns][4]) const {
    const int width = args_.cache.value_width;
    float* to = row_of(args_.out, own.row) + own.head * width;
    if (args_.splits) {
      to = page_part(step_, own.row, args_.cache.heads * args_.group, own.head, page, width) + 2;
      if (first_column_ == 0 && lane_index() % 4 == 0) {
        to[-2] = softmax.highest;
        to[-1] = softmax.total;
      }
    }
    PUNA_UNROLL
    for (int i = 0; i < 2 * kRuns; ++i) {
      const int column = first_column_ + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      const float sum = out[i / 2][2 * which + i % 2];
      if (column < width) to[column] = args_.splits ? sum : softmax.finish(sum);
    }
  }

  const Arguments& args_;
  const StepData& step_;
  Slabs& slabs_;
  const Span span_;
  const int head_;
  const int first_query_;  // in the run, counted by token and then by head
  const int queries_;
  const int first_column_;
  const Cells cells_;  // the cells that any of the queries sees
};

}  // namespace puna::cuda
