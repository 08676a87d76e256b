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

void FolderMapping::map_keys(const std::vector<Key>& more) {
  for (const auto& [name, spelling, fallback] : more) {
    keys[name] = spelling;
    if (fallback) settings.set(name, *fallback);
  }
}

void FolderMapping::set_defaults(const Metadata::Entries& defaults) {
  for (const auto& [key, value] : defaults) {
    const bool is_null = keys.contains(key) && config.is_null(keys.at(key));
    settings.set(key, is_null ? Metadata::Value() : value);
  }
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
  if (std::ranges::any_of(allowed, [&](const auto& one) { return same_value(value, one); })) return;
  const auto* text = std::get_if<std::string>(&value);
  fail("{} {} is not supported for this model", text != nullptr ? key : "this value of",
       quote(text != nullptr ? *text : key));
}

void FolderMapping::require_each(std::string_view key, const NameSet& allowed) const {
  if (!config.has(key)) return;
  for (const std::string& entry : config.strings(key)) {
    if (allowed.contains(entry)) continue;
    fail("{} holds {}, which this model does not have", key, quote(entry));
  }
}

void FolderMapping::require_whole_rope() const {
  for (const std::string prefix : {"", "rope_scaling.", "rope_parameters."}) {
    require(prefix + "partial_rotary_factor", {1.0});
  }
}

bool FolderMapping::has_rope_settings() const {
  return has_keys_under(config, "rope_scaling.") || has_keys_under(config, "rope_parameters.");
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
      {"rope.scaling.type" + suffix, prefix + "rope_type|" + prefix + "type", "default"},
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
}

void map_decoder(FolderMapping& mapping, int64_t default_context_length) {
  mapping.map_keys({
      {"block_count", "num_hidden_layers"},
      {"context_length", "max_position_embeddings", default_context_length},
      {"vocab_size", "vocab_size"},
      {"embedding_length", "hidden_size"},
      {"feed_forward_length", "intermediate_size"},
      {"activation", "hidden_act"},
      {"attention.head_count", "num_attention_heads"},
      {"attention.head_count_kv", "num_key_value_heads"},
      {"attention.key_length", "head_dim"},
      {"attention.value_length", "head_dim"},
      {"attention.layer_norm_rms_epsilon", "rms_norm_eps", 1e-6},
      {"attention.causal", "is_causal"},
      {"tied_output", "tie_word_embeddings", false},
  });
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
  mapping.map_keys({{"attention.sliding_window", "sliding_window", 4096}});
  if (!mapping.config.has("layer_types")) {
    mapping.settings.set("attention.first_sliding_layer", first_layer);
    return;
  }
  mapping.require_each("layer_types", {"sliding_attention", "full_attention"});
  Metadata::Integers pattern;
  for (const std::string& type : mapping.config.strings("layer_types")) {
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
