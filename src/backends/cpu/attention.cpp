#include "backends/cpu/attention.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/numbers.h"
#include "plan/arithmetic.h"
#include "plan/host_ops.h"

namespace puna::cpu {
namespace {

// Query rows in a block: enough to pay for reading a segment of the KV cache from memory.
constexpr int kBlockRows = 96;
// Blocks shrink as far as one tile of the kernel, if threads would otherwise have nothing to do.
constexpr int kFewestQueryRows = 6;
// With fewer query blocks than this for each thread, threads take segments instead (split-K).
constexpr size_t kBlocksToBalance = 8;
// IndexTopK scores this many tokens while a page is in L1, and gives a thread this many pages.
constexpr int kIndexRows = 32;
constexpr int kIndexPages = 8;

int first_segment(const QueryBlock& block) {
  return block.visible(0).begin / arithmetic::kSegmentCells;
}

int segment_count(const QueryBlock& block) {
  const int last_cell = block.visible(block.rows() - 1).end - 1;
  return last_cell / arithmetic::kSegmentCells - first_segment(block) + 1;
}

struct alignas(128) Tally {
  std::atomic<int> segments = 0;
};

size_t partial_floats(const QueryBlock& block) { return block.rows() * block.partial_stride(); }

}  // namespace

AttentionRunner::AttentionRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                 const PageStore& pages)
    : plan_(plan), kernels_(kernels), pool_(pool), pages_(pages), workspaces_(pool.size()) {}

void AttentionRunner::write_segment(const CachedHead& cached, const SequenceRows& sequence,
                                    int segment) const {
  const int start = segment * arithmetic::kSegmentCells;
  const int begin = std::max(start, sequence.first_cell);
  const int end = std::min(start + arithmetic::kSegmentCells, sequence.first_cell + sequence.rows);
  if (begin >= end) return;
  const auto part_of = [&](const Matrix& all, int width) {
    return all.part(sequence.first_row + begin - sequence.first_cell, end - begin,
                    cached.head * width, width);
  };
  kernels_.write_cells(cached, begin, part_of(keys_, cached.shape.key_width),
                       part_of(values_, cached.shape.value_width));
}

void AttentionRunner::write(const Step& step, const CacheWrite& op, Matrix keys, Matrix values) {
  const CacheShape& shape = plan_.caches[op.cache];
  pieces_.clear();
  for (const SequenceRows& sequence : step.sequences) {
    for (int done = 0; done < sequence.rows; done += pieces_.back().rows) {
      const int cell = sequence.first_cell + done;
      const int rows = std::min(sequence.rows - done, kPageCells - cell % kPageCells);
      pieces_.push_back({sequence.first_row + done, rows, cell, sequence.pages});
    }
  }
  keys_ = keys;
  values_ = values;
  pool_.run(int(pieces_.size()) * shape.heads, [&](int item, int /*thread*/) {
    const SequenceRows& piece = pieces_[item / shape.heads];
    write_segment({&pages_, piece.pages[shape.stream], item % shape.heads, shape}, piece,
                  piece.first_cell / arithmetic::kSegmentCells);
  });
}

void AttentionRunner::index(const Step& step, const IndexTopK& op, Matrix queries, Matrix keys,
                            Matrix out) {
  for (const SequenceRows& sequence : step.sequences) {
    store_index_keys(op, pages_, sequence, keys);
    for (int first = 0; first < sequence.rows; first += kIndexRows) {
      const int rows = std::min(kIndexRows, sequence.rows - first);
      const int first_row = sequence.first_row + first;
      const int first_cell = sequence.first_cell + first;
      const int blocks = (first_cell + rows) / op.block_cells;
      const int pages = blocks <= op.count ? 0 : divide_up(first_cell + rows, kPageCells);
      const Matrix scores{block_scores_.reserve<float>(size_t(rows) * blocks), rows, blocks,
                          size_t(blocks)};
      pool_.run(divide_up(pages, kIndexPages), [&](int item, int /*thread*/) {
        for (int page = item * kIndexPages; page < std::min(pages, (item + 1) * kIndexPages);
             ++page) {
          const int begin = op.first_block(page);
          const int end = std::min(blocks, op.first_block(page + 1));
          for (int i = 0; i < rows; ++i) {
            kernels_.score_blocks(op, queries[first_row + i], pages_.index_keys(sequence, op, page),
                                  end - begin, scores.row(i) + begin);
          }
        }
      });
      pool_.run(rows, [&](int i, int /*thread*/) {
        choose_blocks(op, first_cell + i, scores.row(i), out[first_row + i]);
      });
    }
  }
}

bool AttentionRunner::cut_blocks(const Step& step, const Attend& op, Matrix queries, Matrix chosen,
                                 Matrix out) {
  const CacheShape& shape = plan_.caches[op.cache];
  const int all_heads = queries.width / shape.key_width;
  const int heads = all_heads / shape.heads;
  int64_t work = 0;  // pairs of a query row and a segment
  for (const SequenceRows& sequence : step.sequences) {
    const CellRange cells =
        sequence.visible(op, shape.window, sequence.first_cell + sequence.rows - 1);
    work += int64_t{sequence.rows} * all_heads *
            divide_up(cells.end - cells.begin, arithmetic::kSegmentCells);
  }
  const auto block_rows =
      int(std::clamp<int64_t>(work / pool_.size(), kFewestQueryRows, kBlockRows));
  const int block_tokens = std::max(1, block_rows / heads);
  const int parts = divide_up(heads, block_rows);  // of the query heads that share a KV head
  blocks_.clear();
  bool has_one_reader = parts == 1;
  for (const SequenceRows& sequence : step.sequences) {
    has_one_reader &= sequence.rows <= block_tokens;
    for (int part = 0; part < shape.heads * parts; ++part) {
      const int first_head = heads * part / parts;
      const int count = heads * (part + 1) / parts - first_head;
      for (int first = 0; first < sequence.rows; first += block_tokens) {
        const int first_row = sequence.first_row + first;
        const int rows = std::min(block_tokens, sequence.rows - first);
        const auto part_of = [&](const Matrix& all, int width) {
          return all.part(first_row, rows, first_head * width, count * width);
        };
        blocks_.push_back({{&pages_, sequence.pages[shape.stream], part / parts, shape},
                           &op,
                           &sequence,
                           sequence.first_cell + first,
                           first_head,
                           count,
                           part_of(queries, shape.key_width),
                           part_of(out, shape.value_width),
                           chosen.part(first_row, rows, 0, chosen.width)});
      }
    }
  }
  return has_one_reader;
}

void AttentionRunner::attend(const Step& step, const Attend& op, Matrix queries, Matrix chosen,
                             Matrix out, Matrix keys, Matrix values) {
  // The only thread that reads a segment of a KV head can write its new cells, with no barrier.
  const bool has_one_reader = cut_blocks(step, op, queries, chosen, out);
  if (keys.data != nullptr && (!has_one_reader || op.sees == Attend::Sees::prefix)) {
    write(step, {op.cache}, std::exchange(keys, {}), values);
  }
  keys_ = keys;
  values_ = values;
  const bool few_blocks = blocks_.size() < kBlocksToBalance * (pool_.size() - 1);
  const auto is_long = [](const QueryBlock& block) { return segment_count(block) > 1; };
  if (few_blocks && std::ranges::any_of(blocks_, is_long)) {
    attend_by_segment();
  } else {
    attend_by_block();
  }
}

void AttentionRunner::attend_segment(const QueryBlock& block, int index, float* partials,
                                     int thread) {
  const int segment = first_segment(block) + index;
  if (keys_.data != nullptr) write_segment(block.cached, *block.sequence, segment);
  kernels_.attend_segment(block, segment, partials, workspaces_[thread].queries);
}

void AttentionRunner::attend_by_block() {
  pool_.run(int(blocks_.size()), [&](int item, int thread) {
    const QueryBlock& block = blocks_[item];
    float* const merged = workspaces_[thread].partials.reserve<float>(2 * partial_floats(block));
    float* const partials = merged + partial_floats(block);
    for (int i = 0; i < segment_count(block); ++i) {
      attend_segment(block, i, partials, thread);
      kernels_.merge_segment(block, partials, i == 0, merged);
    }
    kernels_.finish_attention(block, merged);
  });
}

void AttentionRunner::attend_by_segment() {
  std::vector<int> first_item = {0};
  std::vector<size_t> first_float = {0};
  for (const QueryBlock& block : blocks_) {
    first_item.push_back(first_item.back() + segment_count(block));
    first_float.push_back(first_float.back() + segment_count(block) * partial_floats(block));
  }
  float* const memory = shared_partials_.reserve<float>(first_float.back());
  const auto partials_of = [&](size_t index, int segment) {
    return memory + first_float[index] + segment * partial_floats(blocks_[index]);
  };
  std::vector<Tally> finished(blocks_.size());
  pool_.run(first_item.back(), [&](int item, int thread) {
    const size_t index =
        std::upper_bound(first_item.begin(), first_item.end(), item) - first_item.begin() - 1;
    const QueryBlock& block = blocks_[index];
    const int own = item - first_item[index];
    attend_segment(block, own, partials_of(index, own), thread);
    // The thread that finishes a block's last segment merges them all, in order.
    if (++finished[index].segments < segment_count(block)) return;
    float* const merged = workspaces_[thread].partials.reserve<float>(partial_floats(block));
    for (int i = 0; i < segment_count(block); ++i) {
      kernels_.merge_segment(block, partials_of(index, i), i == 0, merged);
    }
    kernels_.finish_attention(block, merged);
  });
}

}  // namespace puna::cpu
