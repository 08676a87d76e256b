// Phi-3, Phi-3.5 and Phi-4: Llama with fused weights, and usually LongRoPE.
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::phi3 {
namespace {

void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope);
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_phi3(FolderMapping& mapping) {
  map_decoder(mapping, 4096);
  // Early checkpoints call LongRoPE by this name.
  for (const std::string& key : alternatives(mapping.keys.at("rope.scaling.type"))) {
    if (mapping.config.find_string(key) == "yarn") mapping.config.set(key, "longrope");
  }
  mapping.map_keys(
      {{"attention.sliding_window", "sliding_window"},
       {"rope.scaling.original_context_length", "original_max_position_embeddings", 4096}});
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1e-5);
  mapping.map_tensors({{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}});
}

}  // namespace

Architectures list() { return {{"phi3", record, {{"phi3", map_phi3}}}}; }

}  // namespace puna::architectures::phi3
