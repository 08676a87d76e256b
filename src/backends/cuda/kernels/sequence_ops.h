#pragma once

#include "backends/cuda/kernels/cells.h"
#include "backends/cuda/kernels/row_task.h"
#include "backends/cuda/kernels/softmax.h"

// The row ops that work on a sequence's pages.
namespace puna::cuda::row {

// Tensor cores multiply a masked value by zero, so none may be infinite as a half. A cell that
// would be gets a NaN for its key, which spoils just the queries that see it.
PUNA_DEVICE void apply(const CacheWrite& op, const Task& task) {
  constexpr float kLargest = 65000;
  const CacheView& cache = op.cache;
  const Span& span = sequence_of(task.step, task.row);
  const int cell = cell_of(span, task.row);
  uint8_t* page = page_of(task.step, span, cache.stream, cell / kPageCells);
  for (int head = warp_index(); head < cache.heads; head += warp_count()) {
    const float* key = task[op.keys] + head * cache.key_width;
    const float* value = task[op.values] + head * cache.value_width;
    // These loads overlap, and leave the head in the L1 cache.
    const int width = cache.key_width + cache.value_width;
    bool fits = true;
    for (int first = 0; first < width; first += kPieceColumns) {
      fits &= 0 == piece_sum(first, width, [&](int i) {
                const float* from = i < cache.key_width ? key + i : value + (i - cache.key_width);
                return fabsf(*from) <= kLargest ? 0.0F : 1.0F;
              });
    }
    uint8_t* out = page + cell_offset(cache, head, cell);
    encode_cell(cache.keys, cache.key_width, out, [&](int i, bool exists) {
      return !fits ? as_float(0x7FC00000) : exists ? key[i] : 0;
    });
    encode_cell(cache.values, cache.value_width, out + cache.key_bytes,
                [&](int i, bool exists) { return fits && exists ? value[i] : 0; });
  }
}

PUNA_DEVICE void apply(const MergePages& op, const Task& task) {
  const Span& span = sequence_of(task.step, task.row);
  const Cells cells = visible_cells(op.sees, op.window, span, cell_of(span, task.row));
  const int width = op.value_width;
  task.fill(op.out, [&](int i) {
    Softmax softmax = Softmax::start(op.sinks, i / width);
    const float* parts = page_part(task.step, task.row, op.out.width / width, i / width, 0, width);
    constexpr int kAtOnce = 8;  // pages whose loads overlap
    float sum = 0;
    for (int first = cells.first_page(); first < cells.end_page(); first += kAtOnce) {
      Softmax pages[kAtOnce];
      float sums[kAtOnce];
      PUNA_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        const float* part = parts + least(first + j, cells.end_page() - 1) * (width + 2);
        pages[j] = {part[0], part[1]};
        sums[j] = part[2 + i % width];
      }
      PUNA_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        if (first + j < cells.end_page()) sum = softmax.merge(pages[j])(sum, sums[j]);
      }
    }
    return softmax.finish(sum);
  });
}

// The columns of a block's key are `page_blocks` apart.
PUNA_DEVICE float* block_key(const Index& index, const Task& task, int block) {
  const IndexTopK& op = index.op;
  const int page = ((block + 1) * op.block_cells - 1) / kPageCells;
  return page_floats(task.step, sequence_of(task.step, task.row), op.stream, page) +
         op.page_offset + (block - page * kPageCells / op.block_cells);
}
PUNA_DEVICE int cells_so_far(const Task& task) {
  return cell_of(sequence_of(task.step, task.row), task.row) + 1;
}
PUNA_DEVICE float* block_scores(const Index& index, const Task& task) {
  return at(task.step.scratch) +
         size_t(task.row) * (task.step.most_pages * kPageCells / index.op.block_cells);
}

PUNA_DEVICE void apply(const StoreIndexKey& index, const Task& task) {
  const int cells = cells_so_far(task);
  if (cells % index.op.block_cells != 0) return;
  float* key = block_key(index, task, cells / index.op.block_cells - 1);
  for_each_index(index.in.width, [&](int i) { key[i * index.page_blocks] = task[index.in][i]; });
}

PUNA_DEVICE void apply(const ScoreBlocks& index, const Task& task) {
  const int blocks = cells_so_far(task) / index.op.block_cells;
  if (blocks <= index.op.count) return;
  const int width = index.op.key_width;
  const float* queries = task[index.in];
  for (int block = task.begin(blocks) + thread_index(); block < task.end(blocks);
       block += thread_count()) {
    const float* key = block_key(index, task, block);
    float total = 0;
    for (int start = 0; start < index.in.width; start += width) {
      float product = 0;
      for (int i = 0; i < width; ++i) {
        product = fmaf(key[i * index.page_blocks], queries[start + i], product);
      }
      total += product > 0 ? product : 0;
    }
    block_scores(index, task)[block] = total;
  }
}

// No score is negative, so their bits have their order, and the least that is chosen is found a bit
// at a time. Each thread has a run of the blocks.
PUNA_DEVICE void apply(const ChooseBlocks& index, const Task& task) {
  const int cells = cells_so_far(task);
  const int blocks = cells / index.op.block_cells;
  const int count = least(blocks, index.op.count);
  float* out = task[index.out];
  for_each_index(index.out.width, [&](int i) {
    const bool is_unfinished = i == count && cells % index.op.block_cells != 0;
    out[i] = i < count ? float(i) : is_unfinished ? float(blocks) : IndexTopK::kNoBlock;
  });
  if (blocks == count) return;

  const float* scores = block_scores(index, task);
  const int length = divide_up(blocks, thread_count());
  const int begin = least(blocks, thread_index() * length);
  const int end = least(blocks, begin + length);
  int* counts = reinterpret_cast<int*>(task.shared);
  // Leaves each thread's count of such scores in `counts`, and gives their sum.
  const auto count_between = [&](uint32_t lowest, uint32_t highest) {
    int own = 0;
    for (int i = begin; i < end; ++i) {
      own += bits_of(scores[i]) >= lowest && bits_of(scores[i]) <= highest ? 1 : 0;
    }
    barrier();
    counts[thread_index()] = own;
    barrier();
    int all = 0;
    for (int i = lane_index(); i < thread_count(); i += kWarp) all += counts[i];
    return sum_over<kWarp>(all);
  };
  const auto count_before = [&] {
    int sum = 0;
    for (int i = 0; i < thread_index(); ++i) sum += counts[i];
    return sum;
  };
  uint32_t last = 0;
  for (uint32_t bit = 1U << 30; bit > 0; bit /= 2) {
    if (count_between(last | bit, ~0U) >= count) last |= bit;
  }
  const int tied_places = count - count_between(last + 1, ~0U);
  int place = count_before();
  count_between(last, last);
  int ties = count_before();
  place += least(ties, tied_places);
  for (int i = begin; i < end; ++i) {
    const uint32_t bits = bits_of(scores[i]);
    if (bits > last || (bits == last && ties++ < tied_places)) out[place++] = float(i);
  }
}

// The input of a sequence's row `index`. Those below 0 are in its slot, oldest first.
PUNA_DEVICE float* convolved_row(const Convolution& op, const Task& task, const Span& span,
                                 int index) {
  if (index >= 0) return row_of(op.x, span.first_row + index);
  return page_floats(task.step, span, op.stream, 0) + op.state_at +
         size_t((op.tap_count - 1) * op.dilation + index) * op.x.width;
}

PUNA_DEVICE void apply(const Convolve& op, const Task& task) {
  const Span span = sequence_of(task.step, task.row);
  task.fill(op.out, [&](int i) {
    float total = 0;
    for (int tap = 0; tap < op.tap_count; ++tap) {
      const int index = task.row - span.first_row - (op.tap_count - 1 - tap) * op.dilation;
      total = fmaf(convolved_row(op, task, span, index)[i],
                   at(op.taps)[size_t(tap) * op.x.width + i], total);
    }
    return total;
  });
}

PUNA_DEVICE void apply(const KeepHistory& op, const Task& task) {
  const Span span = sequence_of(task.step, task.row);
  if (task.row != span.first_row) return;
  for (int index = -(op.tap_count - 1) * op.dilation; index < 0; ++index) {
    const float* from = convolved_row(op, task, span, index + span.rows);
    float* to = convolved_row(op, task, span, index);
    for (int i = task.begin(op.x.width) + thread_index(); i < task.end(op.x.width);
         i += thread_count()) {
      to[i] = from[i];
    }
  }
}

}  // namespace puna::cuda::row
