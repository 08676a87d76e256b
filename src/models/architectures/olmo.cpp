// The first OLMo: Llama's layers, with layer norms that have no gain or bias.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::olmo {
namespace {

void record(Model& m) {
  const Norm plain{.kind = Norm::Kind::layer, .epsilon = layer_norm_epsilon(m)};
  Value x = embed(m);
  const Rotary rope = rotary(m, {llama_style(m)});
  for (const Layer& l : m.layers()) {
    x += classic_attention(l, norm(x, plain), {rope});
    x += gated_ffn(l, norm(x, plain));
  }
  m.output(lm_head(m, norm(x, plain)));
}

void map_olmo(FolderMapping& mapping) {
  map_decoder(mapping, 2048);
  refuse_partial_rope(mapping);
  mapping.keys["attention.clamp_kqv"] = "clip_qkv";
  mapping.settings.set("attention.layer_norm_epsilon", 1e-5);
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
}

}  // namespace

Architectures list() { return {{"olmo", record, {{"olmo", map_olmo}}, {.layout = llama_layout}}}; }

}  // namespace puna::architectures::olmo
