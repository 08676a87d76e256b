// Granite 4: Mamba-2 layers (Dao and Gu, 2024) among a few of attention, with or without experts.
#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/blocks/hybrid.h"
#include "models/families/granite.h"

namespace puna::architectures::granite_hybrid {
namespace {

Value limit_steps(const Model& m, Value steps) {
  if (!m.has("ssm.time_step_limit")) return steps;
  const Metadata::Numbers limits = m.numbers("ssm.time_step_limit");
  if (limits.size() != 2 || !(limits[0] <= limits[1] && limits[0] < 1e37 && limits[1] >= 0)) {
    fail("{} must hold a lower and an upper limit", m.key_in_file("ssm.time_step_limit"));
  }
  if (limits[0] > 0) steps = apply(Function::maximum, steps, float(limits[0]));
  return limits[1] < 1e37 ? apply(Function::minimum, steps, float(limits[1])) : steps;
}

Projection mamba(const Layer& l, Value x) {
  const Model& m = l.model;
  const int inner =
      m.is_folder() ? times(m.size("ssm.expand"), x.width()) : m.size("ssm.inner_size");
  const int heads = m.size("ssm.time_step_rank");
  const int groups = m.size("ssm.group_count");
  if (inner % heads != 0 || heads % groups != 0) {
    fail("{} ({}) must divide the inner size of {}, and be a multiple of {} ({})",
         m.key_in_file("ssm.time_step_rank"), heads, inner, m.key_in_file("ssm.group_count"),
         groups);
  }
  const int keys = times(groups, m.size("ssm.state_size"));
  const int convolved = inner + 2 * keys;
  const Value all = linear(x, l["ssm_in"].weights(inner + convolved + heads, x.width()));
  const Value mixed = apply(
      activation_of(m),
      depthwise_conv(all.columns(inner, convolved), l["ssm_conv1d"], m.size("ssm.conv_kernel")));
  const Value steps =
      limit_steps(m, apply(Function::softplus,
                           all.columns(inner + convolved, heads) + l["ssm_dt.bias"].vector(heads)));

  const std::vector<float> rates = decay_rates(l, heads);
  std::vector<float> skips;
  for (const float skip : l["ssm_d"].vector(heads)) skips.insert(skips.end(), inner / heads, skip);

  const Value values = mixed.columns(0, inner);
  const Value stepped = values * repeat(steps, 1, inner / heads);
  Value y = scan({.heads = heads, .key_heads = groups}, mixed.columns(inner + keys, keys),
                 mixed.columns(inner, keys), stepped, apply(Function::exp, steps * rates));
  y += values * skips;
  y = rms_norm(y * apply(Function::silu, all.columns(0, inner)), l["ssm_norm"], inner / groups);
  return linear(y, l["ssm_out"].weights(x.width(), inner));
}

Value feed_forward(const Layer& l, Value x) {
  if (l.integer("expert_count", 0) == 0) return gated_ffn(l, x);
  Value sum = gated_experts(l, x, route_experts(l, x, {.normalise = true}));
  if (constexpr const char* kShared = "expert_shared_feed_forward_length";
      l.integer(kShared, 0) != 0) {
    sum += gated_ffn(l, x, {.width = l.size(kShared), .suffix = "_shexp"});
  }
  return sum;
}

void record(Model& m) {
  require_causal(m);
  Value x = embed(m, granite_multiplier(m, "embedding_scale"));
  const Rotary rope =
      m.flag("rope.scaling.finetuned", true) ? rotary(m, {llama_style(m)}) : Rotary();
  const AttentionOptions options{.attend = {.scale = granite_multiplier(m, "attention.scale", 0)}};
  const float residual = granite_multiplier(m, "residual_scale");
  for (const Layer& l : m.layers()) {
    const Value normed = rms_norm(x, l["attn_norm"]);
    x += (l["ssm_in"].exists() ? mamba(l, normed) : attention(l, normed, rope, options)) * residual;
    x += feed_forward(l, rms_norm(x, l["ffn_norm"])) * residual;
  }
  m.output(lm_head(
      m, rms_norm(x, m["output_norm"]),
      [by = 1 / granite_multiplier(m, "logit_scale")](Value logits) { return logits * by; }));
}

void map(FolderMapping& mapping) {
  map_decoder(mapping, 2048);
  mapping.require_whole_rope();
  mapping.require("position_embedding_type", {"rope", "nope"});
  mapping.require("normalization_function", {"rmsnorm"});
  mapping.require_each("layer_types", {"mamba", "linear_attention", "attention", "full_attention"});
  map_granite_multipliers(mapping);
  mapping.map_keys({
      {"expert_count", "num_local_experts"},
      {"expert_used_count", "num_experts_per_tok"},
      {"expert_feed_forward_length", "intermediate_size"},
      {"expert_shared_feed_forward_length", "shared_intermediate_size"},
      {"feed_forward_length", "shared_intermediate_size"},
      {"ssm.expand", "mamba_expand"},
      {"ssm.time_step_rank", "mamba_n_heads"},
      {"ssm.group_count", "mamba_n_groups"},
      {"ssm.state_size", "mamba_d_state"},
      {"ssm.conv_kernel", "mamba_d_conv"},
      {"ssm.time_step_limit", "time_step_limit"},
  });
  mapping.set_defaults({
      {"rope.scaling.finetuned", mapping.config.find_string("position_embedding_type") == "rope"},
      {"expert_count", 8},
      {"expert_used_count", 2},
      {"expert_shared_feed_forward_length", 1024},
      {"feed_forward_length", 1024},
      {"ssm.expand", 2},
      {"ssm.time_step_rank", 128},
      {"ssm.group_count", 1},
      {"ssm.state_size", 256},
      {"ssm.conv_kernel", 4},
  });
  mapping.map_tensors({
      {"ssm_in", "mamba.in_proj"},
      {"ssm_conv1d", "mamba.conv1d"},
      {"ssm_dt.bias", "mamba.dt_bias"},
      {"ssm_a", "mamba.A_log"},
      {"ssm_d", "mamba.D"},
      {"ssm_norm", "mamba.norm"},
      {"ssm_out", "mamba.out_proj"},
      {"ffn_up", "shared_mlp.input_linear"},
      {"ffn_down", "shared_mlp.output_linear"},
      {"ffn_up_shexp", "shared_mlp.input_linear"},
      {"ffn_down_shexp", "shared_mlp.output_linear"},
      {"ffn_gate_inp", "block_sparse_moe.router.layer|block_sparse_moe.router"},
      {"ffn_gate_up_exps", "block_sparse_moe.input_linear|block_sparse_moe.experts.gate_up_proj"},
      {"ffn_down_exps", "block_sparse_moe.output_linear|block_sparse_moe.experts.down_proj"},
  });
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
  mapping.bias_if("mamba_conv_bias", true, {"ssm_conv1d"});
  mapping.bias_if("mamba_proj_bias", false, {"ssm_in", "ssm_out"});
}

void amend(Model& m, GgufBuilder& builder) {
  amend_granite(m, builder);
  const int inner = times(m.size("ssm.expand"), m.size("embedding_length"));
  const int heads = m.size("ssm.time_step_rank");
  const int groups = m.size("ssm.group_count");
  builder.settings["ssm.inner_size"] = int64_t{inner};
  builder.settings["attention.head_count_kv"] = key_heads_without(m, "ssm_in");
  if (m.integer("expert_count", 0) > 0) {
    builder.settings["feed_forward_length"] = int64_t{m.size("expert_feed_forward_length")};
  }
  for (const Layer& l : m.layers()) {
    if (!l["ssm_in"].exists()) continue;
    builder.put(gguf_name(l, "ssm_a"), {heads, 1}, decay_rates(l, heads));
    builder.put(gguf_name(l, "ssm_d"), {heads, 1}, l["ssm_d"].vector(heads));
    const std::string gain = gguf_name(l, "ssm_norm.weight");
    builder.put(gain, {groups, inner / groups}, builder.tensors.at(gain).decode());
  }
}

}  // namespace

Architectures list() {
  return {{"granitehybrid", record, {{"granitemoehybrid", map}}, {amend, granite_layout}}};
}

}  // namespace puna::architectures::granite_hybrid
