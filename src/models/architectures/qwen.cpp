// Qwen2 and Qwen2.5; and Qwen3, which normalises each query and key head.
#include "models/architecture.h"
#include "models/blocks.h"

namespace puna {
namespace {

template <bool kQkNorm>
void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m, RopeStyle::halves);
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope, {.qk_norm = kQkNorm});
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_qwen(FolderMapping& mapping) {
  map_decoder(mapping);
  mapping.settings.set("context_length", int64_t{32768});
  if (mapping.config.find_flag("use_sliding_window").value_or(false)) {
    map_sliding_window(mapping, mapping.config.find_integer("max_window_layers").value_or(28));
  }
}

void map_qwen2(FolderMapping& mapping) {
  map_qwen(mapping);
  mapping.biased = {"attn_q", "attn_k", "attn_v"};
}

void map_qwen3(FolderMapping& mapping) {
  map_qwen(mapping);
  mapping.settings.set("attention.key_length", int64_t{128});
  if (mapping.config.find_flag("attention_bias").value_or(false)) {
    mapping.biased = {"attn_q", "attn_k", "attn_v", "attn_output"};
  }
}

}  // namespace

Architecture qwen2() { return {"qwen2", record<false>, {{"qwen2", map_qwen2}}}; }
Architecture qwen3() { return {"qwen3", record<true>, {{"qwen3", map_qwen3}}}; }

}  // namespace puna
