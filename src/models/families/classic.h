#pragma once

#include "models/blocks/blocks.h"

// What the decoders from before Llama have in common.
namespace puna {

struct ClassicAttention {
  Rotary rotary = {};
  double max_alibi_bias = 0;  // 0 for no ALiBi
  bool scales_alibi = false;  // divides the slopes by sqrt(head size)
  float scale = 0;            // of the scores; 0 for 1 / sqrt(head size)
  // QK-norm, applied before RoPE.
  std::function<Value(Value x, std::string_view gain, int head_width)> qk_norm = {};
};
// The projections are clamped to attention.clamp_kqv, if that is set. With attention.interleaved,
// attn_qkv holds the queries, key and value of each key head in turn.
Projection classic_attention(const Layer& layer, Value x, const ClassicAttention& options);

// An ungated FFN, four times as wide as `x` unless feed_forward_length is set.
Projection classic_ffn(const Layer& layer, Value x, Function default_activation);

// A folder whose layers are "transformer.h.N.", with layer norms and tied weights.
void map_classic(FolderMapping& mapping, int64_t default_context_length);

// For a model that always applies RoPE to whole heads. Call it after map_rope.
void refuse_partial_rope(const FolderMapping& mapping);

}  // namespace puna
