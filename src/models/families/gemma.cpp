#include "models/families/gemma.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks/blocks.h"

namespace puna {

Value gemma_embed(Model& model) {
  require_causal(model, "is false, which is not supported for Gemma");
  return embed(model, std::sqrt(float(model.size("embedding_length"))));
}

Value gemma_head(Model& model, Value x, float cap) {
  return lm_head(model, rms_norm(x, model["output_norm"]),
                 [cap](Value logits) { return soft_cap(logits, cap); });
}

float soft_cap_of(const Model& model, std::string_view key, float in_gguf) {
  if (!model.has(key)) return model.is_folder() ? 0 : in_gguf;
  return model.number(key, 0) == 0 ? 0 : model.positive(key);
}

void map_gemma_decoder(FolderMapping& mapping, int64_t default_context_length) {
  map_decoder(mapping, default_context_length);
  mapping.map_keys({{"activation", "hidden_activation"},
                    {"final_logit_softcapping", "final_logit_softcapping"}});
  mapping.settings.set("tied_output", true);
  mapping.settings.set("embedding_length", 2304);
  mapping.settings.set("feed_forward_length", 9216);
  mapping.settings.set("block_count", 26);
  mapping.settings.set("attention.head_count", 8);
  mapping.settings.set("attention.head_count_kv", 4);
  mapping.settings.set("attention.key_length", 256);
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
  mapping.map_tensors({{"post_attention_norm", "post_attention_layernorm"},
                       {"ffn_norm", "pre_feedforward_layernorm"},
                       {"post_ffw_norm", "post_feedforward_layernorm"}});
}

void map_local_rope(FolderMapping& mapping) {
  // Settings that name no layer type, such as rope_scaling, apply to the global layers only.
  const std::string prefix = "rope_parameters.sliding_attention.";
  FolderMapping local;
  local.config.set(prefix + "rope_type", {});
  map_rope(local, "sliding_attention", "_swa");
  for (const auto& [name, spelling] : local.keys) mapping.keys[name] = spelling;
  mapping.keys["rope.freq_base_swa"] = prefix + "rope_theta|rope_local_base_freq";
  mapping.settings.set("rope.scaling.type_swa", "default");
}

}  // namespace puna
