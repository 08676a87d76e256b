#pragma once

#include "models/blocks/blocks.h"

// What the decoders from before Llama have in common.
namespace puna {

struct ClassicAttention {
  Rotary rotary = {};
  double max_alibi_bias = 0;  // 0 for no ALiBi
  bool scales_alibi = false;  // as it does the scores
  float scale = 0;            // of the scores; 0 for 1 / sqrt(head size)
  // For the queries and the keys, before they turn.
  std::function<Value(Value x, std::string_view gain, int head_width)> qk_norm = {};
};
// The projections are clamped to attention.clamp_kqv, if that is set. With attention.interleaved,
// attn_qkv holds the queries, key and value of each key head in turn.
Projection classic_attention(const Layer& layer, Value x, const ClassicAttention& options);

// Without a gate, and four times as wide as `x` unless feed_forward_length is set.
Projection classic_ffn(const Layer& layer, Value x, Function usual_activation);

// A folder whose layers are "transformer.h.N.", with layer norms and tied weights.
void map_classic(FolderMapping& mapping, int64_t default_context_length);

// For a model whose RoPE always turns whole heads.
void refuse_partial_rope(const FolderMapping& mapping);

}  // namespace puna
