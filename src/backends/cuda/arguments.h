#pragma once

#include "backends/cuda/launch.h"
#include "plan/ops.h"

// What the matmul, attention and scan kernels are told. A graph fixes their arguments, so all that
// changes from step to step lies in a StepData.
namespace puna::cuda {

struct Values {
  Pointer<float> data = {};
  int width = 0;
  uint32_t stride = 0;
};

// Consecutive rows that continue one sequence.
struct Span {
  int first_row;
  int rows;
  int first_cell;
  int prefix_cells;
  int end_cell;  // of all the sequence's rows
  int first_table;
};

// Attention takes a sequence's rows in runs of this many.
inline constexpr int kRunRows = 64;

struct StepData {
  int rows[2];  // by domain: tokens, outputs
  int sequence_count;
  int run_count;
  int longest_run;
  int most_pages;  // of any sequence
  int adapters;
  Pointer<const Span> sequences;
  Pointer<const Span> runs;
  Pointer<const int> sequence_of_row;
  Pointer<const int> outputs;
  Pointer<const int> tables;  // where each starts in `pages`, by sequence and stream
  Pointer<const Pointer<uint8_t>> pages;
  Pointer<const float> adapter_scales;  // by token
  Pointer<float> scratch;               // working memory that grows with the context
};

// A batch of (row, slot) pairs that go to one expert.
struct ExpertBatch {
  int expert;
  int count;
};

inline constexpr int kNarrowTokens = 8;
inline constexpr int kWideTokens = 32;
// A sum is cut into this many segments of whole k-blocks, which are then added in order.
inline constexpr int kSegments = 8;
inline constexpr int kMatmulThreads = kSegments * kWarp;

struct MatmulArguments {
  struct Matrix {
    Pointer<const uint32_t> tiles;
    Pointer<const float> factors;  // by row; this and the next may be null
    Pointer<const float> bias;
    Values out;
    Values residual;
    int rows;  // of one expert
    int blocks;
  };
  static constexpr int kMostMatrices = 3;

  Pointer<const StepData> step;
  int domain;
  Matrix matrices[kMostMatrices];
  Address activations;
  Address grid;
  int k_blocks;
  int chunks;  // of a padded row of activations
  int batches;
  bool splits;  // split-K: a block's warps share the segments of a few rows
  // For experts.
  Pointer<const ExpertBatch> experts;
  Pointer<const int> pairs;  // for each place in a batch, row * slots + slot
  int slots;
};

// The format of a cached key or value, as in weights/quant/small_blocks.h.
struct CellFormat {
  int bits;  // 16 for floats
  bool is_bfloat;
  bool has_minimum;
  int block_bytes;
  int codes_at;
  int largest_code;  // of a query that meets quantized keys
};

struct CacheView {
  int stream;
  int heads;
  int window;
  int key_width;
  int value_width;
  int key_bytes;
  int cell_bytes;
  CellFormat keys;
  CellFormat values;
  size_t page_offset;
};

inline constexpr int kAttentionThreads = 4 * kWarp;
// A block takes this many queries of a cached head, and this many columns at a time.
inline constexpr int kQueryTile = 64;
inline constexpr int kSlabColumns = 128;

struct AttentionArguments {
  Pointer<const StepData> step;
  CacheView cache;
  Values queries;
  Values blocks;
  Values out;
  int group;  // GQA: query heads for each KV head
  Attend::Sees sees;
  float scale;
  float soft_cap;
  Pointer<const float> slopes;
  Pointer<const float> sinks;
  Pointer<const float> distance_biases;
  int bias_reach;
  int block_cells;
  bool splits;  // split-K: each page's partial result goes to scratch, for MergePages
};

inline constexpr int kScanThreads = 8 * kWarp;
// This many lanes share a column of a head's state.
inline constexpr int kScanLanes = 8;
inline constexpr int kWidestScanKey = 256;

struct ScanArguments {
  Pointer<const StepData> step;
  Values queries;
  Values keys;
  Values values;
  Values decays;
  Values betas;
  Values out;
  Scan op;
  int stream;
  size_t head_floats;
};

// One warp applies each primitive to the words that its lanes are given.
struct PrimitiveArguments {
  struct Lane {
    Words<4> a;
    Words<4> b;
  };
  struct Results {
    Words<4> byte_products;
    Words<4> half_products;
    Words<4> squares;
    Words<4> transposed_squares;
    Words<4> scalars;  // a shuffle, a permutation, a dot product, and halves widened and packed
  };
  Pointer<const Lane> lanes;
  Pointer<Results> results;
};

}  // namespace puna::cuda
