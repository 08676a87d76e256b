// Ministral 3 and Devstral 2, which scale queries by position (Llama 4's attention temperature).
// GGUF uses this name for Mistral Small 3 too.

#include "base/portable_math.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::mistral3 {
namespace {

// 1 + beta * ln(1 + floor(position / original length)), as in Llama 4.
std::optional<Value> query_scale(Model& m) {
  const double beta = m.number("attention.temperature_scale", 0);
  if (beta == 0) return {};
  const int length = m.size("rope.scaling.original_context_length", m.size("context_length"));
  return m.recorder().host_input(1, {[=](const TokenInput& input, std::span<float> out) {
                                   const int spans = input.position / length;
                                   out[0] = float(1 + beta * portable::log(1 + spans));
                                 }});
}

// YaRN's factor on RoPE's cosines and sines. A GGUF records only mscale_all_dim; mscale is 1.
std::optional<float> gguf_magnitude(const Model& m) {
  const double weight = m.number("rope.scaling.yarn_log_multiplier", 0);
  if (weight == 0 || m.text("rope.scaling.type", "") != "yarn") return {};
  const double factor = m.number("rope.scaling.factor", 1);
  return float(yarn_magnitude(factor) / yarn_magnitude(factor, weight) *
               m.number("rope.scaling.attn_factor", 1));
}

void record(Model& m) {
  require_causal(m, "is false, which is not supported for Mistral 3");
  Value x = embed(m);
  const Rotary rope = rotary(m, {.style = llama_style(m), .magnitude = gguf_magnitude(m)});
  const std::optional<Value> scale = query_scale(m);
  for (const Layer& l : m.layers()) {
    const Heads heads = heads_of(l);
    const Qkv qkv = project_qkv(l, rms_norm(x, l["attn_norm"]), heads);
    const Value queries = scale ? rope(qkv.queries) * *scale : rope(qkv.queries);
    x += attention_output(l, self_attend({queries, rope(qkv.keys), qkv.values}, heads));
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_ministral3(FolderMapping& mapping) {
  if (!mapping.has_rope_settings()) {
    mapping.config.set("rope_parameters.rope_type", "yarn");
    mapping.config.set("rope_parameters.rope_theta", 1e6);
    mapping.config.set("rope_parameters.factor", 16.0);
    mapping.config.set("rope_parameters.original_max_position_embeddings", 16384);
    mapping.config.set("rope_parameters.attention_factor", 1.0);
    mapping.config.set("rope_parameters.llama_4_scaling_beta", 0.1);
  }
  map_decoder(mapping, 262144);
  mapping.require_whole_rope();
  mapping.map_keys({
      {"attention.sliding_window", "sliding_window"},
      {"attention.temperature_scale",
       "rope_scaling.llama_4_scaling_beta|rope_parameters.llama_4_scaling_beta"},
  });
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1e-5);
  if (!mapping.config.is_null("head_dim")) {
    mapping.settings.set("attention.key_length", 128);
  }
  if (!mapping.config.is_null("num_key_value_heads")) {
    mapping.settings.set("attention.head_count_kv", 8);
  }
}

void amend(Model& m, GgufBuilder& builder) {
  const double weight = m.number("rope.scaling.mscale_all_dim", 0);
  if (m.number("rope.scaling.mscale", 0) == 1 && weight != 0 &&
      !m.has("rope.scaling.yarn_attn_factor")) {
    builder.settings["rope.scaling.yarn_log_multiplier"] = weight;
    builder.settings.erase("rope.scaling.attn_factor");
  }
}

}  // namespace

Architectures list() {
  return {{"mistral3", record, {{"ministral3", map_ministral3}}, {amend, llama_layout}}};
}

}  // namespace puna::architectures::mistral3
