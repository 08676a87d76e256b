// DBRX: experts, layer norms without biases, and clamped queries, keys and values.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::dbrx {
namespace {

void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    x += classic_attention(l, layer_norm(x, l["attn_norm"]), {rope});
    const Value normed = layer_norm(x, l["attn_output_norm"]);
    x += gated_experts(l, normed, route_experts(l, normed, {.normalise = true}));
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_dbrx(FolderMapping& mapping) {
  map_classic(mapping, 2048);
  map_rope(mapping);
  refuse_partial_rope(mapping);
  mapping.keys["rope.freq_base"] += "|attn_config.rope_theta";
  mapping.keys.erase("attention.layer_norm_epsilon");
  mapping.map_keys({
      {"attention.head_count_kv", "attn_config.kv_n_heads", 1},
      {"attention.clamp_kqv", "attn_config.clip_qkv"},
      {"feed_forward_length", "ffn_config.ffn_hidden_size", 3584},
      {"activation", "ffn_config.ffn_act_fn.name"},
      {"expert_count", "ffn_config.moe_num_experts", 4},
      {"expert_used_count", "ffn_config.moe_top_k", 1},
  });
  mapping.settings.set("tied_output", false);
  // The p of a p-norm, or null for none.
  constexpr const char* kNorm = "ffn_config.moe_normalize_expert_weights";
  mapping.require(kNorm, {1.0});
  mapping.settings.set("expert_weights_norm", !mapping.config.is_null(kNorm));

  mapping.layer_prefixes["blk."] = "blocks.";
  mapping.map_tensors({
      {"output_norm", "norm_f"},
      {"attn_norm", "norm_attn_norm.norm_1"},
      {"attn_qkv", "norm_attn_norm.attn.Wqkv"},
      {"attn_output", "norm_attn_norm.attn.out_proj"},
      {"attn_output_norm", "norm_attn_norm.norm_2"},
      {"ffn_gate_inp", "ffn.router.layer"},
      {"ffn_gate_exps", "ffn.experts.mlp.w1"},
      {"ffn_up_exps", "ffn.experts.mlp.v1"},
      {"ffn_down_exps", "ffn.experts.mlp.w2"},
  });
  mapping.transposed = {"ffn_down_exps"};
}

void amend(Model& /*m*/, GgufBuilder& builder) {
  builder.settings.emplace("attention.clamp_kqv", 0.0);
}

}  // namespace

Architectures list() { return {{"dbrx", record, {{"dbrx", map_dbrx}}, {amend}}}; }

}  // namespace puna::architectures::dbrx
