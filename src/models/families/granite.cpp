#include "models/families/granite.h"

namespace puna {

void amend_granite(Model& /*folder*/, GgufDraft& draft) {
  for (const char* key : {"embedding_scale", "attention.scale", "residual_scale", "logit_scale"}) {
    draft.settings.emplace(key, 1.0);
  }
}

Pieces granite_layout(const Model& gguf, const std::string& name, int rows) {
  if (name == "ffn_up_shexp") return split_gate("_shexp", rows);
  if (name == "ffn_up" && rows == 2 * gguf.size("feed_forward_length")) return split_gate("", rows);
  return llama_layout(gguf, name, rows);
}

}  // namespace puna
