// MPT: GPT-2's layers, usually with ALiBi and without biases.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::mpt {
namespace {

Projection ffn(const Layer& l, Value x) {
  // transformers ignores expansion_ratio, so in a folder the tensor decides.
  const int width = l.size("feed_forward_length", l["ffn_up"].rows());
  Value hidden = apply(Function::gelu_erf, linear(x, l["ffn_up"].weights(width, x.width())));
  if (const Parameter awq_scales = l["ffn.act.scales"]; awq_scales.exists()) {
    hidden = apply(Function::divide, hidden, awq_scales.vector(width));
  }
  return linear(hidden, l["ffn_down"].weights(x.width(), width));
}

void record(Model& m) {
  Value x = embed(m);
  if (m["position_embd"].exists()) x += embed_positions(m["position_embd"]);
  for (const Layer& l : m.layers()) {
    ClassicAttention options{.max_alibi_bias = m.number("attention.max_alibi_bias", 0),
                             .scale = m.positive("softmax_scale", 0)};
    if (l["attn_q_norm"].exists()) {
      options.qk_norm = [&](Value all, std::string_view gain, int) {
        return layer_norm(all, l[gain]);
      };
    }
    x += classic_attention(l, layer_norm(x, l["attn_norm"]), options);
    x += ffn(l, layer_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_mpt(FolderMapping& mapping) {
  map_classic(mapping, 2048);
  // MosaicML's code obeys these and transformers does not, so a folder has no one right result.
  mapping.require("attn_config.alibi", {true});
  mapping.require("attn_config.alibi_bias_max", {8.0});
  mapping.require("attn_config.attn_type", {"multihead_attention"});
  mapping.require("attn_config.sliding_window_size", {-1.0});
  for (const char* key : {"attn_config.qk_ln", "attn_config.prefix_lm", "attn_config.rope"}) {
    mapping.require(key, {false});
  }
  mapping.require("norm_type", {"layernorm", "low_precision_layernorm"});
  mapping.require("logit_scale", {1.0});

  mapping.map_keys({{"attention.clamp_kqv", "attn_config.clip_qkv"},
                    {"softmax_scale", "attn_config.softmax_scale"}});
  mapping.settings.set("attention.max_alibi_bias", 8.0);
  mapping.layer_prefixes["blk."] = "blocks.";
  mapping.map_tensors({
      {"output_norm", "norm_f"},
      {"attn_norm", "norm_1"},
      {"attn_qkv", "attn.Wqkv"},
      {"attn_output", "attn.out_proj"},
      {"ffn_norm", "norm_2"},
      {"ffn_up", "ffn.up_proj"},
      {"ffn_down", "ffn.down_proj"},
  });
}

}  // namespace

Architectures list() { return {{"mpt", record, {{"mpt", map_mpt}}}}; }

}  // namespace puna::architectures::mpt
