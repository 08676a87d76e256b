// GPT-2; and StarCoder, which has multi-query attention (MQA).
#include <cmath>

#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::gpt2 {
namespace {

float score_scale(const Layer& l) {
  const bool by_width = l.model.flag("attention.scale_by_width", true);
  const bool by_depth = l.model.flag("attention.scale_by_depth", false);
  return float(1 / std::sqrt(by_width ? heads_of(l).cache.key_width : 1) /
               (by_depth ? l.index + 1 : 1));
}

void record(Model& m) {
  // Causal masks that early checkpoints saved.
  m.ignore(".attn.bias");
  m.ignore(".attn.masked_bias");
  Value x = embed(m);
  x += embed_positions(m["position_embd"]);
  for (const Layer& l : m.layers()) {
    x += classic_attention(l, layer_norm(x, l["attn_norm"]), {.scale = score_scale(l)});
    x += classic_ffn(l, layer_norm(x, l["ffn_norm"]), Function::gelu_tanh);
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_gpt(FolderMapping& mapping) {
  map_classic(mapping, 1024);
  mapping.require("add_cross_attention", {false});
  mapping.map_keys({
      {"feed_forward_length", "n_inner"},
      {"activation", "activation_function"},
      {"attention.scale_by_width", "scale_attn_weights"},
  });
  mapping.map_tensors({
      {"position_embd", "wpe"},
      {"attn_norm", "ln_1"},
      {"attn_qkv", "attn.c_attn"},
      {"attn_output", "attn.c_proj"},
      {"ffn_norm", "ln_2"},
      {"ffn_up", "mlp.c_fc"},
      {"ffn_down", "mlp.c_proj"},
  });
  mapping.biased = {"attn_norm", "attn_qkv", "attn_output", "ffn_norm",
                    "ffn_up",    "ffn_down", "output_norm"};
}

void map_gpt2(FolderMapping& mapping) {
  map_gpt(mapping);
  mapping.keys["attention.scale_by_depth"] = "scale_attn_by_inverse_layer_idx";
  mapping.transposed = {"attn_qkv", "attn_output", "ffn_up", "ffn_down"};
}

void map_starcoder(FolderMapping& mapping) {
  map_gpt(mapping);
  mapping.settings.set("attention.interleaved", true);
  if (mapping.config.find_flag("multi_query").value_or(true)) {
    mapping.settings.set("attention.head_count_kv", 1);
  }
}

}  // namespace

Architectures list() {
  return {
      {"gpt2", record, {{"gpt2", map_gpt2}}},
      {"starcoder", record, {{"gpt_bigcode", map_starcoder}}, {.layout = ungrouped_qkv_layout}}};
}

}  // namespace puna::architectures::gpt2
