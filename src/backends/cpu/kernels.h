#pragma once

#include "plan/host_memory.h"

// What the CPU back end asks of an instruction set. One source, kernels/, is compiled for each.
namespace puna::cpu {

// Weights are packed in panels of this many rows, so that a vector's lane is one output and nothing
// is summed across lanes.
inline constexpr int kPanelRows = 32;

// A panel multiplies a block of tokens at a time. With fewer, reading the weights again for each
// block would cost too much. With more, the sums would not stay in L1.
inline constexpr int kFewestBlockRows = 48;
inline constexpr int kMostBlockRows = 128;

// A linear op's input, converted for a kernel family. Its columns are cut into slabs, small enough
// that a panel's part of one stays in L1. A slab holds those columns of every token.
struct Activations {
  uint8_t* data = nullptr;
  size_t slab_stride = 0;
  int tokens = 0;
};

// The kernels for one coding or float type.
struct Family {
  int slab_columns;
  size_t slab_token_bytes;
  int fewest_block_rows;  // higher if the kernel reads activations in order, and so need no L2
  size_t (*panel_bytes)(int columns);
  // Packs `rows` rows of a file into a panel from `first_row` on, and leaves its other rows alone.
  void (*pack)(const Format& format, const uint8_t* source, int first_row, int rows, int columns,
               uint8_t* panel);
  // Converts a row of activations for each token of `out`, quantizing it if need be. If `out`
  // begins within a slab, the columns must end in that slab.
  void (*prepare)(const float* const* rows, int columns, Activations out);
  // Writes sums[tokens][kPanelRows]. It prefetches `next` (the next page of quantized keys, or the
  // file rows to pack next) or, if that is null, what follows the panel.
  void (*multiply)(const uint8_t* panel, int columns, Activations x, float* sums,
                   const uint8_t* next);

  size_t token_bytes(int columns) const {
    return slab_token_bytes * divide_up(columns, slab_columns);
  }
  // The tokens from `first` on, where `data` holds `all` of them.
  Activations tokens_in(uint8_t* data, size_t all, size_t first, int count) const {
    return {data + first * slab_token_bytes, all * slab_token_bytes, count};
  }
  // `column` is a multiple of kPanelRows.
  Activations from_column(Activations x, size_t column) const {
    x.data += column / slab_columns * x.slab_stride +
              column % slab_columns * slab_token_bytes / slab_columns;
    return x;
  }
};

// What follows the matmul, for one panel. The gate's sums, the biases and the residual may be null.
struct Epilogue {
  struct Term {
    const float* sums = nullptr;
    float factor = 1;
    const float* bias = nullptr;
  };
  Term main;
  Term gate;
  std::optional<Function> activation;  // of the gate, or of the main term if there is none
  Matrix residual;
  Matrix out;
};

// One head of one sequence in the cache.
struct CachedHead {
  const PageStore* store = nullptr;
  std::span<const PageId> pages;
  int head = 0;
  CacheShape shape;

  uint8_t* keys(int page) const { return store->head(pages[page], shape, head); }
  uint8_t* values(int page) const { return keys(page) + kPageCells * shape.key_bytes(); }
};

// The queries of consecutive tokens that share one KV head (GQA). Its rows are (token, query head).
struct QueryBlock {
  CachedHead cached;
  const Attend* op = nullptr;
  const SequenceRows* sequence = nullptr;
  int first_cell = 0;
  int first_head = 0;  // of the query heads
  int heads = 0;
  Matrix queries;  // one row for each token, its `heads` heads side by side
  Matrix out;
  Matrix chosen;  // for each token, the op's list of blocks, if it has one

  int rows() const { return queries.rows * heads; }
  int cell_of(int row) const { return first_cell + row / heads; }
  int head_of(int row) const { return first_head + row % heads; }
  CellRange visible(int row) const {
    return sequence->visible(*op, cached.shape.window, cell_of(row));
  }
  // A partial result for one row is its weighted values, then its highest score and total weight.
  size_t partial_stride() const { return cached.shape.padded_value_width() + 16; }
};

// One head of one sequence in a scan, with a row for each token.
struct ScanHead {
  Matrix queries, keys, values, decays, betas, out;
  float* state = nullptr;
  bool reads_first = false;
};

struct Kernels {
  using Row = std::span<const float>;
  const Family& (*family)(const Format& format);
  // For the matrices that Plan::rounds_input_of names.
  const Family* rounded_bfloat;
  void (*finish)(const Epilogue& epilogue);
  void (*map)(Function function, Row a, Row b, float* out);
  void (*norm)(const Norm& op, Row x, float* out);
  void (*group_sum)(const GroupSum& op, Row x, float* out);
  void (*combine)(Row slots, Row weights, float* out);
  void (*rope)(const Rope& op, Row x, Row angles, float* out);
  // The matrices hold some of the op's columns, from `first_column` on.
  void (*convolve)(const CausalConv& op, int first_column, const Matrix& history, const Matrix& x,
                   const Matrix& out);
  void (*scan)(const ScanHead& head);
  // The matrices hold this head's columns.
  void (*write_cells)(const CachedHead& head, int first_cell, const Matrix& keys,
                      const Matrix& values);
  // Each copies one head between this layout and the reference back end's. `out` starts as zeros.
  void (*convert_cells)(const CacheShape& shape, const uint8_t* in, uint8_t* out,
                        Backend::Layout to);
  void (*convert_scan)(const Scan& op, const float* in, float* out, Backend::Layout to);
  // Scores the first `blocks` of those whose keys a page holds.
  void (*score_blocks)(const IndexTopK& op, Row queries, const float* keys, int blocks, float* out);
  void (*attend_segment)(const QueryBlock& block, int segment, float* partials, Scratch& scratch);
  // Merges the next segment's partials into `merged`, which the first segment's began.
  void (*merge_segment)(const QueryBlock& block, const float* partials, bool first, float* merged);
  void (*finish_attention)(const QueryBlock& block, const float* merged);
  // Ways to read memory, of which the fastest measures the bandwidth. `size` is a multiple of
  // 4,096.
  std::array<int32_t (*)(const uint8_t* data, size_t size), 3> memory_readers;
};

}  // namespace puna::cpu
