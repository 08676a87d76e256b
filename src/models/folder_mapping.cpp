#include "models/folder_mapping.h"

#include "base/error.h"

namespace puna {
namespace {

// transformers 5 writes rope_parameters. Earlier versions wrote rope_scaling, which wins.
void map_rope(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  const auto first = config.entries().lower_bound("rope_scaling.");
  const bool is_old = first != config.entries().end() && first->first.starts_with("rope_scaling.");
  const std::string prefix = is_old ? "rope_scaling." : "rope_parameters.";
  const auto either = [&](const std::string& preferred, const std::string& other) {
    return config.has(preferred) ? preferred : other;
  };
  for (const char* kind : {"full_attention", "sliding_attention"}) {
    if (config.has(prefix + kind + ".rope_theta") || config.has(prefix + kind + ".rope_type")) {
      fail("{}{} is not supported: this model has one RoPE for all layers", prefix, kind);
    }
  }
  const std::string partial = either(prefix + "partial_rotary_factor", "partial_rotary_factor");
  if (config.find_number(partial).value_or(1) != 1) fail("{} is not supported yet", partial);

  const std::string original = "original_max_position_embeddings";
  mapping.keys.insert({
      {"rope.freq_base", either(prefix + "rope_theta", "rope_theta")},
      {"rope.scaling.type", either(prefix + "rope_type", prefix + "type")},
      {"rope.scaling.factor", prefix + "factor"},
      {"rope.scaling.low_freq_factor", prefix + "low_freq_factor"},
      {"rope.scaling.high_freq_factor", prefix + "high_freq_factor"},
      {"rope.scaling.original_context_length", either(original, prefix + original)},
  });
  mapping.settings.set("rope.scaling.type", std::string("default"));
}

}  // namespace

void map_decoder(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  const std::string activation = config.find_string("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    fail("hidden_act {} is not supported for this model, only silu", quote(activation));
  }
  if (const auto method = config.find_string("quantization_config.quant_method")) {
    fail("weights quantized with {} are not supported; use the original model or a GGUF of it",
         quote(*method));
  }

  mapping.keys = {
      {"block_count", "num_hidden_layers"},
      {"context_length", "max_position_embeddings"},
      {"vocab_size", "vocab_size"},
      {"embedding_length", "hidden_size"},
      {"feed_forward_length", "intermediate_size"},
      {"attention.head_count", "num_attention_heads"},
      {"attention.head_count_kv", "num_key_value_heads"},
      {"attention.key_length", "head_dim"},
      {"attention.value_length", "head_dim"},
      {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
      {"attention.causal", "is_causal"},
      {"tied_output", "tie_word_embeddings"},
  };
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1e-6);
  mapping.settings.set("tied_output", false);
  map_rope(mapping);

  mapping.tensors = {
      {"token_embd", "model.embed_tokens"},
      {"output_norm", "model.norm"},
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
  };
  mapping.unused_suffixes = {".rotary_emb.inv_freq"};  // early checkpoints saved this table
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

}  // namespace puna
