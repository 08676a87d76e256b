// Granite: Llama with four multipliers, dense or MoE.
#include "models/families/granite.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::granite {
namespace {

Value feed_forward(const Layer& l, Value x) {
  const Model& m = l.model;
  if (m.integer("expert_count", 0) == 0) return gated_ffn(l, x);
  const Value routed = gated_experts(l, x, route_experts(l, x, {.normalise = true}));
  constexpr const char* kShared = "expert_shared_feed_forward_length";
  if (m.integer(kShared, 0) == 0) return routed;
  return routed + Value(gated_ffn(l, x, {.width = m.size(kShared), .suffix = "_shexp"}));
}

void record(Model& m) {
  Value x = embed(m) * granite_multiplier(m, "embedding_scale");
  // llama.cpp uses this key to say whether Granite has RoPE at all.
  const Rotary rope =
      m.flag("rope.scaling.finetuned", true) ? rotary(m, {llama_style(m)}) : Rotary();
  const AttentionOptions options{.attend = {.scale = granite_multiplier(m, "attention.scale", 0)}};
  const float residual = granite_multiplier(m, "residual_scale");
  for (const Layer& l : m.layers()) {
    x += Value(attention(l, rms_norm(x, l["attn_norm"]), rope, options)) * residual;
    x += feed_forward(l, rms_norm(x, l["ffn_norm"])) * residual;
  }
  const float divisor = granite_multiplier(m, "logit_scale");
  m.output(lm_head(m, rms_norm(x, m["output_norm"]),
                   [&](Value logits) { return logits * (1 / divisor); }));
}

void map_common(FolderMapping& mapping) {
  map_decoder(mapping, 2048);
  mapping.require_whole_rope();
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
  map_granite_multipliers(mapping);
}

void map_dense(FolderMapping& mapping) {
  map_common(mapping);
  mapping.bias_if("mlp_bias", false, {"ffn_gate", "ffn_up", "ffn_down"});
}

void map_moe(FolderMapping& mapping) {
  map_common(mapping);
  mapping.map_keys(
      {{"expert_count", "num_local_experts", 8}, {"expert_used_count", "num_experts_per_tok", 2}});
  mapping.map_tensors({
      {"ffn_gate_inp", "block_sparse_moe.router.layer|block_sparse_moe.router"},
      {"ffn_gate_up_exps", "block_sparse_moe.input_linear|block_sparse_moe.experts.gate_up_proj"},
      {"ffn_down_exps", "block_sparse_moe.output_linear|block_sparse_moe.experts.down_proj"},
  });
}

void map_moe_shared(FolderMapping& mapping) {
  map_moe(mapping);
  mapping.keys["expert_shared_feed_forward_length"] = "shared_intermediate_size";
  mapping.map_tensors({{"ffn_up_shexp", "shared_mlp.input_linear"},
                       {"ffn_down_shexp", "shared_mlp.output_linear"}});
}

}  // namespace

Architectures list() {
  return {{"granite", record, {{"granite", map_dense}}, {amend_granite, granite_layout}},
          {"granitemoe",
           record,
           {{"granitemoe", map_moe}, {"granitemoeshared", map_moe_shared}},
           {amend_granite, granite_layout}}};
}

}  // namespace puna::architectures::granite
