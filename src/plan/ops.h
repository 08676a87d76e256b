#pragma once

#include <functional>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/page.h"
#include "base/token.h"
#include "weights/quant/tensor.h"

// The ops of a plan. Each comment begins with the op's inputs. The reference back end defines their
// arithmetic.
namespace puna {

// What the host knows about one row of a step.
struct TokenInput {
  static constexpr int kLookBack = 64;  // ops read at most this many tokens of `earlier`

  Token token = 0;
  int position = 0;
  int type = 0;                         // which text of a pair it belongs to
  bool is_long = false;                 // whether its sequence is longer than Plan::long_after
  const float* embedding = nullptr;     // given in place of the token, which is then 0
  std::span<const Token> earlier = {};  // the sequence's tokens before this one
  std::span<const float> adapter_scales = {};  // one for each of Plan::adapters; none for all 0
  const float* carried = nullptr;  // in a split plan, the values that earlier parts computed
};

// What a LoRA adapter adds to a matrix: `up` times `down`, both of a float type.
struct LowRank {
  int adapter = 0;
  Tensor up;    // [rows, rank]
  Tensor down;  // [rank, columns]
  float factor = 1;

  // At a scale of 0 the term is skipped, so the token gets the bits of the base model.
  float scale_for(const TokenInput& token) const {
    return token.adapter_scales.empty() ? 0 : token.adapter_scales[adapter] * factor;
  }
};

// (): a row of the table for each token.
struct Gather {
  Tensor table;
  // Chooses the row. If empty, the token id does, and TokenInput::embedding may replace the row.
  std::function<int(const TokenInput&)> row_of = {};
  float scale = 1;  // multiplies each row of the table
  std::vector<LowRank> terms = {};
};

// (): whatever the model works out for each token in plain C++, with portable arithmetic.
struct HostInput {
  std::function<void(const TokenInput&, std::span<float> out)> fill;
};

// (x): the rows whose output is wanted.
struct SelectOutputs {};

// (x...): runs of the inputs' columns, one after another.
struct Rearrange {
  struct Run {
    int input = 0;
    int first = 0;
    int count = 0;
    int times = 1;
  };
  std::vector<Run> runs;
};

enum class Function {
  // Of one value.
  silu,
  sigmoid,
  gelu_tanh,
  gelu_erf,
  relu,
  tanh,
  exp,
  softplus,
  sqrt,
  abs,
  sign,
  // Of two.
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
};

// (a[, b]): a function of each element. `b`, or the constant in its place, may have one column.
struct Map {
  Function function = Function::silu;
  std::vector<float> constant = {};
};

// (x): normalises each run of `group` columns. The gain and the bias may be empty, or cover one
// group or the whole row.
struct Norm {
  enum class Kind { rms, layer, l2 };
  Kind kind = Kind::rms;
  int group = 0;
  float epsilon = 0;
  std::vector<float> gain = {};
  std::vector<float> bias = {};
};

// (x): the sum of each run of `group` columns.
struct GroupSum {
  int group = 0;
};

struct Weights {
  Tensor matrix;
  std::vector<float> bias = {};  // may be empty
  // Each term adds up(scale * down(x)), in order, before the bias.
  std::vector<LowRank> terms = {};
};

// (x[, residual]): weights(x) * activation(gate(x)) + residual.
struct Linear {
  Weights weights;
  std::optional<Weights> gate = {};
  Function activation = Function::silu;
};

// (logits): MoE routing. The ids of the best `used` experts, best first, and then their weights.
struct Route {
  int used = 0;
  bool sigmoid = false;          // in place of a softmax over all experts
  std::vector<float> bias = {};  // added to the scores, for the choice alone
  // Only the best `groups_used` groups count, by the sum of their best `group_top` scores.
  int groups = 1;
  int groups_used = 1;
  int group_top = 1;
  bool normalise = false;  // scales the chosen scores to a sum of 1
  float scale = 1;
  std::vector<float> expert_scales = {};
};

// (x[, choices]): a linear op for each of `slots`, side by side. A slot uses the expert that its
// column of `choices` names or, with no choices, the one with its own number. `x` holds one input
// for all slots, or one for each.
struct ExpertLinear {
  std::vector<Linear> experts;
  int slots = 0;
};

// (x, weights): the sum of the slots of `x`, each times its weight, in order.
struct Combine {};

// Which two columns of a head RoPE rotates together: neighbours, or one from each half (NeoX).
enum class RopeStyle { pairs, halves };

// (x, angles): applies RoPE to the first columns of each head. `angles` is cosines, then sines.
struct Rope {
  int head_width = 0;
  RopeStyle style = RopeStyle::pairs;
};

// (keys, values): stores each token in its cell of the KV cache. It has no output.
struct CacheWrite {
  int cache = 0;
};

// (queries, key): chooses the blocks of cells that each token will attend to. A block keeps the key
// of its last token, and scores the sum over the query heads of max(query · key, 0). A row of the
// output lists the best `count` whole blocks and the unfinished one, ascending, and then kNoBlock.
struct IndexTopK {
  static constexpr float kNoBlock = 0x1p30F;

  int block_cells = 0;
  int count = 0;
  // The recorder sets these. Keys stay in single precision, since rounding would change the choice.
  int key_width = 0;
  int stream = 0;
  size_t page_offset = 0;  // in floats

  // A page holds the keys of the blocks that end in it, as [column][block].
  int first_block(int page) const { return page * kPageCells / block_cells; }
  int page_blocks() const { return ((kPageCells - 1) / block_cells / 16 + 1) * 16; }
};

// (queries[, blocks]): attention over cells of the token's sequence, or over those of them that lie
// in the blocks that an IndexTopK lists.
struct Attend {
  // An encoder's cells are a sequence's prefix, and a decoder's follow them.
  enum class Sees { earlier, all, prefix };

  int cache = 0;
  float scale = 0;
  Sees sees = Sees::earlier;
  float soft_cap = 0;  // scores become cap * tanh(score / cap)
  // Each of these is empty, or has an entry for each query head.
  std::vector<float> slopes = {};  // ALiBi: a score loses this for each cell of distance
  // By key position minus query position, clamped.
  std::vector<std::vector<float>> distance_biases = {};
  std::vector<float> sinks = {};  // attention sinks: one more score, with no value
  int block_cells = 0;            // cells in a block, if the op has a list of blocks
};

// (x): each column times its taps, over this token and earlier ones that are `dilation` apart.
struct CausalConv {
  std::vector<std::vector<float>> taps;  // [tap][column]; the last is this token's
  int dilation = 1;
  size_t state_at = 0;  // in the sequence's state page, in floats

  int history() const { return (int(taps.size()) - 1) * dilation; }
};

// (queries, keys, values, decays[, betas]): a recurrence over a matrix S for each head:
//   S = decay * S;  S += key ⊗ value;  out = query · S
// With betas it is the delta rule, which writes beta * (value - key · S) in place of the value.
// A head has one decay, or one for each column of the key.
struct Scan {
  int heads = 0;
  int key_heads = 0;            // queries and keys may have fewer heads
  bool keys_alternate = false;  // head h uses key head h % key_heads
  bool reads_first = false;     // out uses S as it was before this token
  // The recorder sets these.
  int key_width = 0;
  int value_width = 0;
  size_t state_at = 0;

  int key_head(int head) const {
    return keys_alternate ? head % key_heads : head / (heads / key_heads);
  }
  size_t head_state_floats() const { return size_t(key_width) * ((value_width + 15) / 16 * 16); }
};

using OpKind =
    std::variant<Gather, HostInput, SelectOutputs, Rearrange, Map, Norm, GroupSum, Linear, Route,
                 ExpertLinear, Combine, Rope, CacheWrite, IndexTopK, Attend, CausalConv, Scan>;

}  // namespace puna
