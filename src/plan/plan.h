#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "quant/tensor.h"

// A model's forward pass as a flat list of coarse ops over values of shape [rows, width], with the
// row counts left open. The reference back end defines each op's arithmetic.
namespace puna {

using ValueId = int;

// What a value has a row for: each token of the step, or each token whose output is wanted.
enum class Rows { tokens, outputs };

// One layer's keys and values.
struct CacheShape {
  int heads = 0;
  int key_width = 0;  // of one head
  int value_width = 0;
};

struct Weights {
  Tensor matrix;
  std::vector<float> bias;  // may be empty
};

// Which two columns of a head turn together: neighbours, or one from each half.
enum class RopeStyle { pairs, halves };

// The ops. Each comment begins with the op's inputs.

// (): the table's row for each token.
struct Gather {
  Tensor table;
};

// (x): the rows whose output is wanted.
struct SelectOutputs {};

// (x): RMS normalisation of each run of gain.size() columns.
struct RmsNorm {
  std::vector<float> gain;
  float epsilon = 0;
};

// (x[, residual]): (weights(x)) * silu(gate(x)) + residual.
struct Linear {
  Weights weights;
  std::optional<Weights> gate;
};

// (): the cosines, then the sines, of each token's position times each frequency.
struct RopeAngles {
  std::vector<float> frequencies;
};

// (x, angles): turns the first columns of each head, one pair for each angle.
struct Rope {
  int head_width = 0;
  RopeStyle style = RopeStyle::pairs;
};

// (keys, values): stores each token in its cell. It has no output.
struct CacheWrite {
  int cache = 0;
};

// (queries): attention over the cells of the sequence, up to each token's own.
struct Attend {
  int cache = 0;
  float scale = 0;
  int window = 0;  // how many cells a token sees, its own included; 0 for all

  int first_visible(int cell) const { return window > 0 && cell >= window ? cell - window + 1 : 0; }
};

inline constexpr ValueId kNoValue = -1;

struct Op {
  std::variant<Gather, SelectOutputs, RmsNorm, Linear, RopeAngles, Rope, CacheWrite, Attend> kind;
  std::vector<ValueId> inputs;
  ValueId output = kNoValue;
};

struct ValueLayout {
  Rows rows = Rows::tokens;
  int width = 0;
  // In floats. The value starts at `offset * tokens` in the arena, with its rows `stride` apart.
  size_t offset = 0;
  size_t stride = 0;
};

struct Plan {
  std::vector<Op> ops;
  std::vector<ValueLayout> values;
  std::vector<CacheShape> caches;
  ValueId result = kNoValue;  // written to the caller's buffer, not to the arena
  size_t arena_floats_per_token = 0;

  int result_width() const { return values[result].width; }
  std::vector<const Weights*> linear_weights() const;
};

}  // namespace puna
