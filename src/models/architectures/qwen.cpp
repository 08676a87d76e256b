// Qwen2 and Qwen2.5; and Qwen3, which adds QK-norm, dense or MoE.
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::qwen {
namespace {

template <bool kQkNorm>
void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope, {.qk_norm = kQkNorm});
    const Value normed = rms_norm(x, l["ffn_norm"]);
    if (l["ffn_gate_inp"].exists()) {
      x += gated_experts(l, normed, route_experts(l, normed, {.normalise = true}));
    } else {
      x += gated_ffn(l, normed);
    }
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_qwen(FolderMapping& mapping, int64_t first_sliding_layer) {
  map_decoder(mapping, 32768);
  mapping.require_whole_rope();
  if (mapping.config.find_flag("use_sliding_window").value_or(false)) {
    map_sliding_window(mapping, first_sliding_layer);
  }
}

void map_qwen2(FolderMapping& mapping) {
  map_qwen(mapping, mapping.config.find_integer("max_window_layers").value_or(28));
  mapping.biased = {"attn_q", "attn_k", "attn_v"};
}

void map_qwen3(FolderMapping& mapping) {
  map_qwen(mapping, mapping.config.find_integer("max_window_layers").value_or(28));
  mapping.settings.set("attention.key_length", 128);
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
}

void map_qwen3_moe(FolderMapping& mapping) {
  map_qwen(mapping, 0);
  map_experts(mapping);
  mapping.settings.set("expert_weights_norm", false);
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
}

}  // namespace

Architectures list() {
  return {{"qwen2", record<false>, {{"qwen2", map_qwen2}}},
          {"qwen3", record<true>, {{"qwen3", map_qwen3}}},
          {"qwen3moe", record<true>, {{"qwen3_moe", map_qwen3_moe}}}};
}

}  // namespace puna::architectures::qwen
