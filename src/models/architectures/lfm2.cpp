// LFM2: most layers mix tokens with a short gated convolution in place of attention.
#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/blocks/hybrid.h"

namespace puna::architectures::lfm2 {
namespace {

Projection short_convolution(const Layer& l, Value x) {
  const int width = x.width();
  const Value all = linear(x, l["shortconv.in_proj"].weights(times(3, width), width));
  const Value gated = all.columns(0, width) * all.columns(2 * width, width);
  const Value mixed = depthwise_conv(gated, l["shortconv.conv"], l.size("shortconv.l_cache"));
  return linear(all.columns(width, width) * mixed, l["shortconv.out_proj"].weights(width, width));
}

void record(Model& m) {
  require_causal(m);
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    Value normed = rms_norm(x, l["attn_norm"]);
    x += l["shortconv.conv"].exists() ? short_convolution(l, normed)
                                      : attention(l, normed, rope, {.qk_norm = true});
    normed = rms_norm(x, l["ffn_norm"]);
    if (l["ffn_gate_inp"].exists()) {
      x += gated_experts(l, normed, route_experts(l, normed, {.sigmoid = true, .normalise = true}));
    } else {
      // config.json gives the width only through a formula of four settings, so use the tensor's.
      x += gated_ffn(l, normed, {.width = m.is_folder() ? l["ffn_gate"].rows() : 0});
    }
  }
  m.output(lm_head(m, rms_norm(x, m["token_embd_norm"])));
}

void map_dense(FolderMapping& mapping) {
  map_decoder(mapping, 128000);
  mapping.require_whole_rope();
  mapping.require_each("layer_types", {"conv", "full_attention", "attention"});
  mapping.keys.erase("activation");
  mapping.map_keys({{"attention.layer_norm_rms_epsilon", "norm_eps"},
                    {"shortconv.l_cache", "conv_L_cache"},
                    {"tied_output", "tie_embedding|tie_word_embeddings"}});
  mapping.set_defaults({{"attention.head_count_kv", 8},
                        {"attention.layer_norm_rms_epsilon", 1e-5},
                        {"shortconv.l_cache", 3},
                        {"rope.freq_base", 1e6},
                        {"tied_output", true}});
  mapping.map_tensors({
      {"token_embd_norm", "embedding_norm"},
      {"attn_norm", "operator_norm"},
      {"attn_q_norm", "self_attn.q_layernorm"},
      {"attn_k_norm", "self_attn.k_layernorm"},
      {"attn_output", "self_attn.out_proj"},
      {"shortconv.in_proj", "conv.in_proj"},
      {"shortconv.conv", "conv.conv"},
      {"shortconv.out_proj", "conv.out_proj"},
      {"ffn_norm", "ffn_norm"},
      {"ffn_gate", "feed_forward.w1"},
      {"ffn_up", "feed_forward.w3"},
      {"ffn_down", "feed_forward.w2"},
  });
  mapping.bias_if("conv_bias", false,
                  {"shortconv.in_proj", "shortconv.conv", "shortconv.out_proj"});
}

void map_moe(FolderMapping& mapping) {
  map_dense(mapping);
  map_experts(mapping);
  mapping.keys["expert_weights_scale"] = "routed_scaling_factor";
  mapping.set_defaults({{"expert_used_count", 4}});
  mapping.map_tensors({
      {"ffn_gate_inp", "feed_forward.gate"},
      {"ffn_gate_exps", "feed_forward.experts.{}.w1"},
      {"ffn_up_exps", "feed_forward.experts.{}.w3"},
      {"ffn_gate_up_exps", "feed_forward.experts.gate_up_proj"},
      {"ffn_down_exps", "feed_forward.experts.{}.w2|feed_forward.experts.down_proj"},
  });
  if (mapping.config.find_flag("use_expert_bias").value_or(true)) {
    mapping.tensors["exp_probs_b"] = "feed_forward.expert_bias";
  }
}

void amend(Model& m, GgufBuilder& builder) {
  builder.settings["attention.head_count_kv"] = key_heads_without(m, "shortconv.conv");
  builder.settings["expert_gating_func"] = int64_t{2};
  // llama.cpp needs the bias that use_expert_bias may leave out.
  for (const Layer& l : m.layers()) {
    if (!l["ffn_gate_inp"].exists()) continue;
    const int count = m.size("expert_count");
    builder.tensors.emplace(gguf_name(l, "exp_probs_b.bias"),
                            tensor_of({count}, std::vector<float>(count)));
  }
}

}  // namespace

Architectures list() {
  return {{"lfm2", record, {{"lfm2", map_dense}}, {amend}},
          {"lfm2moe", record, {{"lfm2_moe", map_moe}}, {amend}}};
}

}  // namespace puna::architectures::lfm2
