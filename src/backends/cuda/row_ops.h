#pragma once

#include "backends/cuda/arguments.h"

// The light ops. One kernel takes a row through a program of them, so that they share a launch.
namespace puna::cuda::row {

inline constexpr int kMostThreads = 512;
// The floats of shared memory that a block has, which limit the sizes below.
inline constexpr int kSharedFloats = 4096;
inline constexpr int kMostExperts = kSharedFloats / 4;
inline constexpr int kMostRanks = kSharedFloats;
// A warp adds up this many columns, so that a sum does not depend on the size of the block.
inline constexpr int kPieceColumns = 8 * kWarp;
inline constexpr int kWidestGroup = kSharedFloats * kPieceColumns;

struct Copy {
  Values from;
  Values to;
  bool selects;  // the rows of `from` are tokens, and those of `to` outputs
};

struct Scatter {
  struct Move {
    int from;
    int to;
  };
  Values from;
  Values to;
  Pointer<const Move> moves;
  int count;
};

// function(a, b); or, with `times`, function(a) * times + plus.
struct Map {
  Values a;
  Values b;
  Values times;
  Values plus;
  Values out;
  Function function;
};

struct Norm {
  Values x;
  Values out;
  Values gain;
  Values bias;
  puna::Norm::Kind kind;
  int group;
  float epsilon;
};

struct GroupSum {
  Values x;
  Values out;
};

struct Combine {
  Values x;
  Values weights;
  Values out;
};

struct Rope {
  Values x;
  Values angles;
  Values out;
  puna::Rope op;
};

struct Route {
  Values logits;
  Values out;
  Pointer<const float> bias;
  Pointer<const float> expert_scales;
  int groups;
  int groups_used;
  int group_top;
  float scale;
  bool sigmoid;
  bool normalise;
};

// Gathers all rows' slots into batches by expert.
struct SortByExpert {
  Values choices;  // with none, a slot's expert has its number
  Pointer<ExpertBatch> batches;
  Pointer<int> pairs;
  Pointer<int> places;  // the inverse of `pairs`
  int experts;
  int slots;
  int batch_count;
  int batch_tokens;
};

// Rounds a row for the matmul kernels.
struct Prepare {
  Values x;
  Address chunks;
  Pointer<const int> places;  // null if a row's place is its number
  int slots;
  int columns;  // of a slot
  int batch_tokens;
  int largest_code;  // 0 to round to F16
};

struct AddLowRank {
  struct Term {
    Pointer<const float> down;  // [rank][column]
    Pointer<const float> up;    // [rank][row]
    int ranks;
    int expert;
    int adapter;
    float factor;
  };
  Values x;
  Values choices;
  Values out;
  Pointer<const Term> terms;
  int count;
  int slots;
  int columns;
};

struct CacheWrite {
  Values keys;
  Values values;
  CacheView cache;
};

struct MergePages {
  Values out;
  Pointer<const float> sinks;
  Attend::Sees sees;
  int window;
  int value_width;
};

struct Index {
  Values in;  // the key, or the queries
  Values out;
  IndexTopK op;
  int page_blocks;
};
struct StoreIndexKey : Index {};
struct ScoreBlocks : Index {};
struct ChooseBlocks : Index {};

struct Convolution {
  Values x;
  Values out;
  Pointer<const float> taps;
  size_t state_at;
  int stream;
  int tap_count;
  int dilation;
};
struct Convolve : Convolution {};
struct KeepHistory : Convolution {};

template <class... Ops>
struct List {
  template <class Op>
  static constexpr int index_of() {
    int index = 0;
    (void)((std::is_same_v<Op, Ops> || (++index, false)) || ...);
    return index;
  }
};
using AllOps = List<Copy, Scatter, Map, Norm, GroupSum, Combine, Rope, Route, SortByExpert, Prepare,
                    AddLowRank, CacheWrite, MergePages, StoreIndexKey, ScoreBlocks, ChooseBlocks,
                    Convolve, KeepHistory>;

struct Program {
  static constexpr int kMostOps = 8;

  Pointer<const StepData> step;
  int domain;
  int parts;  // blocks for each row, which then take columns of their own
  int count;
  int kinds[kMostOps];
  alignas(8) unsigned char ops[kMostOps][112];
};

}  // namespace puna::cuda::row
