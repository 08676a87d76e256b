// Llama 1 to 3, Mistral and Mixtral, which GGUF holds under one name.
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::llama {
namespace {

void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m, {llama_style(m)});
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope);
    const Value normed = rms_norm(x, l["ffn_norm"]);
    if (m.integer("expert_count", 0) > 0) {
      x += gated_experts(l, normed, route_experts(l, normed, {.normalise = true}));
    } else {
      x += gated_ffn(l, normed);
    }
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_llama(FolderMapping& mapping) {
  map_decoder(mapping, 2048);
  mapping.require_whole_rope();
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
  mapping.bias_if("mlp_bias", false, {"ffn_gate", "ffn_up", "ffn_down"});
}

void map_mistral(FolderMapping& mapping) {
  map_decoder(mapping, 131072);
  map_sliding_window(mapping, 0);
}

void map_mixtral(FolderMapping& mapping) {
  map_decoder(mapping, 131072);
  if (mapping.config.has("sliding_window")) map_sliding_window(mapping, 0);
  map_experts(mapping);
  mapping.settings.set("rope.freq_base", 1e6);
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1e-5);
  mapping.map_tensors({
      {"ffn_gate_inp", "block_sparse_moe.gate|mlp.gate"},
      {"ffn_gate_exps", "block_sparse_moe.experts.{}.w1"},
      {"ffn_up_exps", "block_sparse_moe.experts.{}.w3"},
      {"ffn_down_exps", "block_sparse_moe.experts.{}.w2|mlp.experts.down_proj"},
  });
}

}  // namespace

Architectures list() {
  return {{"llama",
           record,
           {{"llama", map_llama},
            {"mistral", map_mistral},
            {"ministral", map_mistral},
            {"mixtral", map_mixtral}},
           {.layout = llama_layout}}};
}

}  // namespace puna::architectures::llama
