#include "models/families/granite.h"

namespace puna {

float granite_multiplier(const Model& model, std::string_view key, float in_gguf) {
  return !model.is_folder() && model.number(key, 0) == 0 ? in_gguf : model.positive(key, 1);
}

void map_granite_multipliers(FolderMapping& mapping) {
  mapping.map_keys({{"embedding_scale", "embedding_multiplier"},
                    {"attention.scale", "attention_multiplier"},
                    {"residual_scale", "residual_multiplier"},
                    {"logit_scale", "logits_scaling"}});
}

void amend_granite(Model& /*folder*/, GgufBuilder& builder) {
  for (const char* key : {"embedding_scale", "attention.scale", "residual_scale", "logit_scale"}) {
    builder.settings.emplace(key, 1.0);
  }
}

TensorParts granite_layout(const Model& gguf, const std::string& name, int rows) {
  if (name == "ffn_up_shexp") return split_gate("_shexp", rows);
  if (name == "ffn_up" && rows == 2 * gguf.size("feed_forward_length")) return split_gate("", rows);
  return llama_layout(gguf, name, rows);
}

}  // namespace puna
