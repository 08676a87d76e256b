#pragma once

#include <map>
#include <memory>
#include <unordered_set>

#include "base/digest.h"
#include "base/numbers.h"
#include "base/page.h"
#include "plan/ops.h"

// A model's forward pass as a flat list of coarse ops over values of shape [rows, width], with the
// row counts left open.
namespace puna {

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Op {
  OpKind kind;
  std::vector<ValueId> inputs = {};
  ValueId output = kNoValue;
};

// The op itself if it is a Linear, its experts if it is an ExpertLinear, and else none.
std::span<const Linear> linears_of(const Op& op);
// Whether the op is an MoE layer's experts, which a router chooses among.
bool is_routed(const Op& op);

// Matrices of one shape that a device may store end to end: one for each expert, or a single one.
using Bank = std::vector<const Weights*>;
// The bank of a linear op's weights, and then that of its gates if it has any.
std::vector<Bank> banks_of(const Op& op);

// A key that is the same for a matrix in every plan of its checkpoint.
std::string identity_of(const Tensor& matrix);

// What a value has a row for: each token of the step, or each token whose output is wanted.
enum class Rows { tokens, outputs };

struct ValueLayout {
  int width = 0;
  // A slice is a view of its owner's columns from `offset` on. Any other value lies at `offset` in
  // its row of the arena, a step's working memory.
  ValueId owner = kNoValue;
  size_t offset = 0;
  Rows rows = Rows::tokens;
};

struct CacheFormats {
  const Format* keys = &kF16;
  const Format* values = &kF16;
};

// One layer's KV cache. With GQA, `heads` counts the KV heads.
struct CacheShape {
  int heads = 0;
  int key_width = 0;  // of one head
  int value_width = 0;
  int window = 0;  // sliding window: the cells that a token sees, with its own; 0 for all
  // The recorder sets these.
  CacheFormats formats = {};
  int stream = 0;
  size_t page_offset = 0;

  // Keys and values are padded with zeros to whole quantization blocks and vectors.
  int padded_key_width() const { return round_up(key_width, formats.keys->block_weights); }
  int padded_value_width() const {
    return round_up(value_width, formats.values->is_integer() ? 32 : 16);
  }
  size_t key_bytes() const { return formats.keys->bytes_for(padded_key_width()); }
  size_t value_bytes() const { return formats.values->bytes_for(padded_value_width()); }
  size_t head_page_bytes() const { return kPageCells * (key_bytes() + value_bytes()); }
};

// The entry points of a plan. They share weights and KV caches.
enum class Role {
  main,     // tokens to logits, or to hidden states
  encoder,  // computes the prefix that the main entry then attends to; it has no result
  head,     // from a pooled embedding to the final one, or to a score; it keeps no state
  // The MTP head: from a token and the hidden state at the start of its sequence's state page, to
  // logits for a draft token and then the next hidden state. It changes no recurrent state.
  draft,
  replay,  // reruns the recurrent ops on Step::saved, for the draft tokens that were accepted
};

// In a split plan (runtime/split), a part has an entry for each run of consecutive ops. The first
// run keeps the entry's role, and each later one adds kNamedRoles; named_role takes that off.
inline constexpr int kNamedRoles = int(Role::replay) + 1;
constexpr Role named_role(Role role) { return Role(int(role) % kNamedRoles); }

struct Entry {
  std::vector<Op> ops;
  ValueId result = kNoValue;  // written to the caller's buffer, not to the arena
  int embedding_width = 0;    // of an embedding that stands in for a token
  int vocabulary = 0;
  bool is_bidirectional = false;  // if so, a sequence cannot be computed in chunks
};

// A LoRA adapter whose LowRank terms are in a plan.
struct AttachedAdapter {
  std::string path;
  Digest digest = {};                 // of its weights and settings
  float scale = 1;                    // the default, for a sequence that gives no scales
  std::shared_ptr<const void> files;  // keeps the mappings behind its terms open
};

struct Plan {
  std::map<Role, Entry> entries;
  std::vector<ValueLayout> values;
  std::vector<CacheShape> caches;
  std::vector<StreamShape> streams;
  int state_stream = -1;    // the stream that holds recurrent state, if there is any
  size_t arena_stride = 0;  // floats for each token
  // For LongRoPE: a sequence that grows past this many tokens is computed anew, with
  // TokenInput::is_long set. 0 for never.
  int long_after = 0;
  std::vector<AttachedAdapter> adapters;
  bool rounds_to_bfloat = true;  // see rounds_input_of

  bool is_long(size_t tokens) const { return long_after > 0 && tokens > size_t(long_after); }
  // The value that `value` is a slice of, or else `value` itself.
  ValueId owner_of(ValueId value) const {
    return values[value].owner == kNoValue ? value : values[value].owner;
  }
  // Whether the CPU rounds a linear op's input to BF16. It does for BF16 weights, but not for the
  // output head, which few rows reach and whose rounding would be a quarter of the divergence.
  bool rounds_input_of(const Tensor& matrix) const;
  int result_width(Role role = Role::main) const;
  // The ops of the main entry, which in a part of a plan may be several entries.
  std::vector<const Op*> main_ops() const;
  std::vector<const Weights*> linear_weights() const;
  // The matrices of routed experts, without those that repeat an earlier matrix.
  std::unordered_set<const Tensor*> routed_matrices() const;
  // Maps each matrix that is used again, as in shared layers, to its first use.
  std::map<const Tensor*, const Tensor*> repeated_matrices() const;
  // Checks and returns `chosen` or, if that is empty, the adapters' default scales.
  std::vector<float> adapter_scales(std::span<const float> chosen = {}) const;
};

// Whether a row of the op's output needs only that row of its inputs.
bool is_row_local(const OpKind& kind);
// Whether the op updates recurrent state.
bool changes_state(const OpKind& kind);

}  // namespace puna
