// Llama 1 to 3 and Mistral, which GGUF holds under one name.
#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks.h"

namespace puna {
namespace {

void record(Model& m) {
  if (m.integer("expert_count", 0) > 0)
    fail("mixtures of experts, such as Mixtral, are not supported yet");
  Value x = embed(m);
  // The GGUF converter reorders the rows of the query and key weights, so that neighbours turn.
  const Rotary rope = rotary(m, m.is_folder() ? RopeStyle::halves : RopeStyle::pairs);
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope);
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_llama(FolderMapping& mapping) {
  map_decoder(mapping);
  mapping.settings.set("context_length", int64_t{2048});
  if (mapping.config.find_flag("attention_bias").value_or(false)) {
    mapping.biased.insert({"attn_q", "attn_k", "attn_v", "attn_output"});
  }
  if (mapping.config.find_flag("mlp_bias").value_or(false)) {
    mapping.biased.insert({"ffn_gate", "ffn_up", "ffn_down"});
  }
}

void map_mistral(FolderMapping& mapping) {
  map_decoder(mapping);
  mapping.settings.set("context_length", int64_t{131072});
  map_sliding_window(mapping, 0);
}

}  // namespace

Architecture llama() {
  return {"llama",
          record,
          {{"llama", map_llama}, {"mistral", map_mistral}, {"ministral", map_mistral}}};
}

}  // namespace puna
