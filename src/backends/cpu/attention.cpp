#include "backends/cpu/attention.h"

#include <algorithm>

#include "base/numbers.h"
#include "plan/arithmetic.h"
#include "plan/host_ops.h"

namespace puna::cpu {
namespace {

// Query rows in a block: enough to pay for reading a segment of the KV cache from memory.
constexpr int kBlockRows = 96;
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

size_t partial_floats(const QueryBlock& block) { return block.rows() * block.partial_stride(); }

}  // namespace

AttentionRunner::AttentionRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
                                 const PageStore& pages)
    : plan_(plan), kernels_(kernels), pool_(pool), pages_(pages), workspaces_(pool.size()) {}

void AttentionRunner::write(const Step& step, const CacheWrite& op, Matrix keys, Matrix values) {
  const CacheShape& shape = plan_.caches[op.cache];
  pool_.run(int(step.sequences.size()) * shape.heads, [&](int item, int /*thread*/) {
    const SequenceRows& sequence = step.sequences[item / shape.heads];
    const int head = item % shape.heads;
    const auto part_of = [&](const Matrix& all, int width) {
      return all.part(sequence.first_row, sequence.rows, head * width, width);
    };
    kernels_.write_cells({&pages_, sequence.pages[shape.stream], head, shape}, sequence.first_cell,
                         part_of(keys, shape.key_width), part_of(values, shape.value_width));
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

void AttentionRunner::attend(const Step& step, const Attend& op, Matrix queries, Matrix chosen,
                             Matrix out) {
  const CacheShape& shape = plan_.caches[op.cache];
  const int heads = queries.width / shape.key_width / shape.heads;
  const int block_tokens = std::max(1, kBlockRows / heads);
  blocks_.clear();
  int segments = 0;
  for (const SequenceRows& sequence : step.sequences) {
    for (int head = 0; head < shape.heads; ++head) {
      for (int first = 0; first < sequence.rows; first += block_tokens) {
        const int first_row = sequence.first_row + first;
        const int rows = std::min(block_tokens, sequence.rows - first);
        const auto part_of = [&](const Matrix& all) {
          const int width = all.width / shape.heads;
          return all.part(first_row, rows, head * width, width);
        };
        blocks_.push_back({{&pages_, sequence.pages[shape.stream], head, shape},
                           &op,
                           &sequence,
                           sequence.first_cell + first,
                           heads,
                           part_of(queries),
                           part_of(out),
                           chosen.part(first_row, rows, 0, chosen.width)});
        segments += segment_count(blocks_.back());
      }
    }
  }
  const bool few_blocks = blocks_.size() < kBlocksToBalance * (pool_.size() - 1);
  if (few_blocks && size_t(segments) > blocks_.size()) {
    attend_by_segment();
  } else {
    attend_by_block();
  }
}

void AttentionRunner::attend_by_block() {
  pool_.run(int(blocks_.size()), [&](int item, int thread) {
    const QueryBlock& block = blocks_[item];
    float* const merged = workspaces_[thread].partials.reserve<float>(2 * partial_floats(block));
    float* const partials = merged + partial_floats(block);
    for (int i = 0; i < segment_count(block); ++i) {
      kernels_.attend_segment(block, first_segment(block) + i, partials,
                              workspaces_[thread].queries);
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
  pool_.run(first_item.back(), [&](int item, int thread) {
    const size_t index =
        std::upper_bound(first_item.begin(), first_item.end(), item) - first_item.begin() - 1;
    const int i = item - first_item[index];
    kernels_.attend_segment(blocks_[index], first_segment(blocks_[index]) + i,
                            partials_of(index, i), workspaces_[thread].queries);
  });
  pool_.run(int(blocks_.size()), [&](int index, int thread) {
    const QueryBlock& block = blocks_[index];
    float* const merged = workspaces_[thread].partials.reserve<float>(partial_floats(block));
    for (int i = 0; i < segment_count(block); ++i) {
      kernels_.merge_segment(block, partials_of(index, i), i == 0, merged);
    }
    kernels_.finish_attention(block, merged);
  });
}

}  // namespace puna::cpu
