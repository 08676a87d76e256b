#include "models/mapping/folder_mapping.h"

#include <algorithm>

#include "base/error.h"

namespace puna {
namespace {

bool has_keys_under(const Metadata& config, const std::string& prefix) {
  const auto first = config.entries().lower_bound(prefix);
  return first != config.entries().end() && first->first.starts_with(prefix);
}

bool same_value(const Metadata::Value& a, const Metadata::Value& b) {
  const auto number = [](const Metadata::Value& value) -> std::optional<double> {
    if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
    if (const auto* whole = std::get_if<int64_t>(&value)) return double(*whole);
    if (const auto* real = std::get_if<double>(&value)) return *real;
    return std::nullopt;
  };
  const auto* text = std::get_if<std::string>(&a);
  if (text != nullptr) {
    return std::holds_alternative<std::string>(b) && *text == std::get<std::string>(b);
  }
  return number(a) && number(a) == number(b);
}

}  // namespace

std::vector<std::string> alternatives(std::string_view spelling) {
  std::vector<std::string> all;
  for (size_t start = 0, end = 0; start <= spelling.size(); start = end + 1) {
    end = std::min(spelling.size(), spelling.find('|', start));
    all.emplace_back(spelling.substr(start, end - start));
  }
  return all;
}

void FolderMapping::map_keys(const Names& more) {
  for (const auto& [name, spelling] : more) keys[name] = spelling;
}

void FolderMapping::map_tensors(const Names& more) {
  for (const auto& [name, spelling] : more) tensors[name] = spelling;
}

void FolderMapping::bias_if(std::string_view flag, bool fallback, const NameSet& names) {
  if (config.find_flag(flag).value_or(fallback)) biased.insert(names.begin(), names.end());
}

void FolderMapping::require(std::string_view key,
                            const std::vector<Metadata::Value>& allowed) const {
  if (!config.has(key)) return;
  const Metadata::Value& value = config.entries().find(key)->second;
  if (std::any_of(allowed.begin(), allowed.end(),
                  [&](const auto& one) { return same_value(value, one); })) {
    return;
  }
  const auto* text = std::get_if<std::string>(&value);
  fail("{} {} is not supported for this model", text != nullptr ? key : "this value of",
       quote(text != nullptr ? *text : key));
}

void map_rope(FolderMapping& mapping, std::string_view layer_type, const std::string& suffix) {
  // transformers 5 writes rope_parameters. Earlier versions wrote rope_scaling, which wins.
  std::string prefix =
      has_keys_under(mapping.config, "rope_scaling.") ? "rope_scaling." : "rope_parameters.";
  if (const std::string nested = fmt::format("{}{}.", prefix, layer_type);
      has_keys_under(mapping.config, nested)) {
    prefix = nested;
  }
  const std::string original = "original_max_position_embeddings";
  mapping.map_keys({
      {"rope.freq_base" + suffix, prefix + "rope_theta|rope_theta"},
      {"rope.partial_factor" + suffix, prefix + "partial_rotary_factor|partial_rotary_factor"},
      {"rope.scaling.type" + suffix, prefix + "rope_type|" + prefix + "type"},
      {"rope.scaling.original_context_length" + suffix, original + "|" + prefix + original},
      {"rope.scaling.yarn_beta_fast" + suffix, prefix + "beta_fast"},
      {"rope.scaling.yarn_beta_slow" + suffix, prefix + "beta_slow"},
      {"rope.scaling.yarn_truncate" + suffix, prefix + "truncate"},
      {"rope.scaling.yarn_attn_factor" + suffix, prefix + "attention_factor"},
  });
  for (const char* name : {"factor", "low_freq_factor", "high_freq_factor", "mscale",
                           "mscale_all_dim", "short_factor", "long_factor"}) {
    mapping.keys[fmt::format("rope.scaling.{}{}", name, suffix)] = prefix + name;
  }
  mapping.settings.set("rope.scaling.type" + suffix, std::string("default"));
}

void map_decoder(FolderMapping& mapping, int64_t default_context_length) {
  mapping.map_keys({
      {"block_count", "num_hidden_layers"},
      {"context_length", "max_position_embeddings"},
      {"vocab_size", "vocab_size"},
      {"embedding_length", "hidden_size"},
      {"feed_forward_length", "intermediate_size"},
      {"activation", "hidden_act"},
      {"attention.head_count", "num_attention_heads"},
      {"attention.head_count_kv", "num_key_value_heads"},
      {"attention.key_length", "head_dim"},
      {"attention.value_length", "head_dim"},
      {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
      {"attention.causal", "is_causal"},
      {"tied_output", "tie_word_embeddings"},
  });
  mapping.settings.set("context_length", default_context_length);
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1e-6);
  mapping.settings.set("tied_output", false);
  map_rope(mapping);

  mapping.map_tensors({
      {"token_embd", "embed_tokens"},
      {"output_norm", "norm"},
      {"output", "lm_head"},
      {"attn_norm", "input_layernorm"},
      {"attn_q", "self_attn.q_proj"},
      {"attn_k", "self_attn.k_proj"},
      {"attn_v", "self_attn.v_proj"},
      {"attn_q_norm", "self_attn.q_norm"},
      {"attn_k_norm", "self_attn.k_norm"},
      {"attn_output", "self_attn.o_proj"},
      {"ffn_norm", "post_attention_layernorm"},
      {"ffn_gate", "mlp.gate_proj"},
      {"ffn_up", "mlp.up_proj"},
      {"ffn_down", "mlp.down_proj"},
  });
}

void map_sliding_window(FolderMapping& mapping, int64_t first_layer) {
  if (mapping.config.is_null("sliding_window")) return;
  mapping.keys["attention.sliding_window"] = "sliding_window";
  mapping.settings.set("attention.sliding_window", int64_t{4096});
  if (!mapping.config.has("layer_types")) {
    mapping.settings.set("attention.first_sliding_layer", first_layer);
    return;
  }
  Metadata::Integers pattern;
  for (const std::string& type : mapping.config.strings("layer_types")) {
    if (type != "sliding_attention" && type != "full_attention") {
      fail("layer_types holds {}, which this model does not have", quote(type));
    }
    pattern.push_back(type == "sliding_attention" ? 1 : 0);
  }
  mapping.settings.set("attention.sliding_window_pattern", pattern);
}

void map_experts(FolderMapping& mapping) {
  mapping.map_keys({
      {"expert_count", "num_local_experts|num_experts|n_routed_experts"},
      {"expert_used_count", "num_experts_per_tok"},
      {"expert_feed_forward_length", "moe_intermediate_size"},
      {"expert_weights_norm", "norm_topk_prob"},
  });
  mapping.map_tensors({
      {"ffn_gate_inp", "mlp.gate"},
      {"ffn_gate_exps", "mlp.experts.{}.gate_proj"},
      {"ffn_up_exps", "mlp.experts.{}.up_proj"},
      {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
      {"ffn_down_exps", "mlp.experts.{}.down_proj|mlp.experts.down_proj"},
      {"ffn_gate_shexp", "mlp.shared_experts.gate_proj|mlp.shared_expert.gate_proj"},
      {"ffn_up_shexp", "mlp.shared_experts.up_proj|mlp.shared_expert.up_proj"},
      {"ffn_down_shexp", "mlp.shared_experts.down_proj|mlp.shared_expert.down_proj"},
      {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
  });
}

}  // namespace puna
