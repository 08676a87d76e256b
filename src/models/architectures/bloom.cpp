// BLOOM: GPT-2's layers with ALiBi, and a norm after the embedding.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::bloom {
namespace {

void record(Model& m) {
  Value x = layer_norm(embed(m), m["token_embd_norm"]);
  const bool adds_to_normed = m.flag("residual_after_norm", false);
  for (const Layer& l : m.layers()) {
    Value normed = layer_norm(x, l["attn_norm"]);
    if (adds_to_normed) x = normed;
    x += classic_attention(l, normed, {.max_alibi_bias = 8});
    normed = layer_norm(x, l["ffn_norm"]);
    if (adds_to_normed) x = normed;
    x += classic_ffn(l, normed, Function::gelu_tanh);
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_bloom(FolderMapping& mapping) {
  map_classic(mapping, 2048);
  // With both of these, transformers drops two biases in each layer.
  if (mapping.config.find_integer("pretraining_tp").value_or(1) > 1) {
    mapping.require("slow_but_exact", {false});
  }
  mapping.keys["residual_after_norm"] = "apply_residual_connection_post_layernorm";
  mapping.settings.set("attention.interleaved", true);
  mapping.map_tensors({
      {"token_embd_norm", "word_embeddings_layernorm"},
      {"attn_norm", "input_layernorm"},
      {"attn_qkv", "self_attention.query_key_value"},
      {"attn_output", "self_attention.dense"},
      {"ffn_norm", "post_attention_layernorm"},
      {"ffn_up", "mlp.dense_h_to_4h"},
      {"ffn_down", "mlp.dense_4h_to_h"},
  });
  mapping.biased = {"token_embd_norm", "attn_norm", "attn_qkv", "attn_output",
                    "ffn_norm",        "ffn_up",    "ffn_down", "output_norm"};
}

}  // namespace

Architectures list() {
  return {{"bloom", record, {{"bloom", map_bloom}}, {.layout = ungrouped_qkv_layout}}};
}

}  // namespace puna::architectures::bloom
