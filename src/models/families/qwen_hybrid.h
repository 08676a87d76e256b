#pragma once

#include <utility>

#include "models/blocks/blocks.h"
#include "models/mapping/gguf_layout.h"

// What Qwen3-Next and its successors share: most layers are Gated DeltaNet (Yang, Kautz and
// Hatamizadeh, 2024), and the others are attention with an output gate.
namespace puna::qwen_hybrid {

bool is_recurrent(const Layer& layer);

struct DeltaNetOptions {
  bool keys_alternate = false;  // see alternating_layout
  Function gate = Function::silu;
};
Projection gated_delta_net(const Layer& layer, Value x, const DeltaNetOptions& options);

struct GatedQkv {
  Qkv qkv;
  Value gate;  // of the attention's result
  Heads heads;
};
GatedQkv gated_qkv(const Layer& layer, Value x, const Rotary& rotary);

// With `blocks`, each token attends only to the blocks of `block_cells` that it lists.
Projection gated_attention(const Layer& layer, Value x, const Rotary& rotary,
                           std::optional<Value> blocks = {}, int block_cells = 0);

// Routed experts, and a shared one with a gate of its own.
Value experts_and_shared(const Layer& layer, Value x);

// Two projections of `x`, whose rows a file may hold one after the other in the tensor `merged`.
struct NamedRows {
  std::string name;
  int rows;
};
std::pair<Value, Value> project_both(const Layer& layer, Value x, const std::string& merged,
                                     const NamedRows& first, const NamedRows& second);

// With the defaults of Qwen3-Next's config.json.
void map_hybrid(FolderMapping& mapping, int64_t default_layers);

void amend_hybrid(Model& folder, GgufBuilder& builder);
// Qwen3-Next's layout: splits ssm_in, which is interleaved by key head, into attn_qkv and
// attn_gate.
TensorParts ungrouped_layout(const Model& gguf, const std::string& name, int rows);
// The layout since Qwen3.5: value heads are reordered so that head i uses key head i % key heads.
TensorParts alternating_layout(const Model& gguf, const std::string& name, int rows);

}  // namespace puna::qwen_hybrid
