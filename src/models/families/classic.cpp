#include "models/families/classic.h"

#include <cmath>

#include "base/error.h"

namespace puna {

Projection classic_attention(const Layer& layer, Value x, const ClassicAttention& options) {
  const Model& model = layer.model;
  require_causal(model, "is false, which this model does not support");
  const Heads heads = heads_of(layer);
  Qkv qkv = model.flag("attention.interleaved", false) && heads.cache.heads > 1
                ? project_interleaved_qkv(layer, x, heads, heads.cache.heads)
                : project_qkv(layer, x, heads);
  if (model.number("attention.clamp_kqv", 0) != 0) {
    const float limit = model.positive("attention.clamp_kqv");
    for (Value* part : {&qkv.queries, &qkv.keys, &qkv.values}) {
      *part = apply(Function::minimum, apply(Function::maximum, *part, -limit), limit);
    }
  }
  if (options.qk_norm) {
    qkv.queries = options.qk_norm(qkv.queries, "attn_q_norm", heads.cache.key_width);
    qkv.keys = options.qk_norm(qkv.keys, "attn_k_norm", heads.cache.key_width);
  }
  Attend settings{.scale = options.scale};
  if (options.max_alibi_bias > 0) {
    settings.slopes = alibi_slopes(heads.queries, options.max_alibi_bias);
  }
  if (options.scales_alibi) {
    for (float& slope : settings.slopes) slope /= std::sqrt(float(heads.cache.key_width));
  }
  const Qkv rotated{options.rotary(qkv.queries), options.rotary(qkv.keys), qkv.values};
  return attention_output(layer, self_attend(rotated, heads, std::move(settings)));
}

Projection classic_ffn(const Layer& layer, Value x, Function default_activation) {
  return plain_ffn(layer, x,
                   {default_activation, layer.size("feed_forward_length", times(4, x.width()))});
}

void map_classic(FolderMapping& mapping, int64_t default_context_length) {
  mapping.map_keys({
      {"block_count", "num_hidden_layers|n_layer|n_layers"},
      {"context_length", "max_position_embeddings|n_positions|max_seq_len|seq_length",
       default_context_length},
      {"vocab_size", "vocab_size"},
      {"embedding_length", "n_embed|hidden_size|n_embd|d_model"},
      {"attention.head_count", "num_attention_heads|n_head|n_heads"},
      {"attention.layer_norm_epsilon", "layer_norm_epsilon", 1e-5},
      {"attention.causal", "is_causal"},
      {"tied_output", "tie_word_embeddings"},
  });
  mapping.roots = {"transformer.", ""};
  mapping.layer_prefixes["blk."] = "h.";
  mapping.map_tensors(
      {{"token_embd", "wte|word_embeddings"}, {"output_norm", "ln_f"}, {"output", "lm_head"}});
}

void refuse_partial_rope(const FolderMapping& mapping) {
  for (const std::string& key : alternatives(mapping.keys.at("rope.partial_factor"))) {
    mapping.require(key, {1.0});
  }
}

}  // namespace puna
