// Falcon, whose attention and feed-forward blocks run side by side, except in Falcon-RW.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::falcon {
namespace {

void record(Model& m) {
  Value x = embed(m);
  const ClassicAttention options = m.flag("attention.alibi", false)
                                       ? ClassicAttention{.max_alibi_bias = 8, .scales_alibi = true}
                                       : ClassicAttention{.rotary = rotary(m)};
  for (const Layer& l : m.layers()) {
    Value normed = layer_norm(x, l["attn_norm"]);
    const Parameter own_norm = l["attn_norm_2"];
    x += classic_attention(l, own_norm.exists() ? layer_norm(x, own_norm) : normed, options);
    if (!m.flag("parallel_blocks", true)) normed = layer_norm(x, l["ffn_norm"]);
    x += classic_ffn(l, normed, Function::gelu_erf);
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_falcon(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  const auto is_on = [&](const char* key) {
    return config.find_flag(key).value_or(!config.is_null(key));
  };
  map_classic(mapping, 2048);
  map_rope(mapping);
  refuse_partial_rope(mapping);
  mapping.map_keys({
      {"feed_forward_length", "ffn_hidden_size"},
      {"activation", "activation"},
      {"attention.alibi", "alibi"},
  });
  mapping.settings.set("attention.interleaved", true);
  mapping.settings.set("parallel_blocks", is_on("parallel_attn"));
  mapping.map_tensors({
      {"attn_norm", "input_layernorm"},
      {"attn_qkv", "self_attention.query_key_value"},
      {"attn_output", "self_attention.dense"},
      {"ffn_norm", "post_attention_layernorm"},
      {"ffn_up", "mlp.dense_h_to_4h"},
      {"ffn_down", "mlp.dense_4h_to_h"},
  });
  mapping.biased = {"attn_norm", "attn_norm_2", "ffn_norm", "output_norm"};
  mapping.bias_if("bias", false, {"attn_qkv", "attn_output", "ffn_up", "ffn_down"});

  if (config.find_flag("new_decoder_architecture").value_or(false)) {
    mapping.require("parallel_attn", {true});
    mapping.require("num_ln_in_parallel_attn", {1.0, 2.0});
    mapping.keys["attention.head_count_kv"] = "num_kv_heads";
    if (config.find_integer("num_ln_in_parallel_attn").value_or(2) == 2) {
      mapping.map_tensors({{"attn_norm", "ln_mlp"}, {"attn_norm_2", "ln_attn"}});
    }
  } else if (is_on("multi_query")) {
    mapping.settings.set("attention.head_count_kv", 1);
  }
}

}  // namespace

Architectures list() {
  return {{"falcon", record, {{"falcon", map_falcon}}, {.layout = ungrouped_qkv_layout}}};
}

}  // namespace puna::architectures::falcon
