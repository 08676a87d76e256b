// ChatGLM 2 and 3 and GLM-4; and GLM-4-0414, which also normalises each block's output.
#include <algorithm>

#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::chatglm {
namespace {

void record_chatglm(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m, {RopeStyle::pairs});
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope);
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

// The GGUF of a vision model has M-RoPE sections, and its query and key rows in the NeoX order.
RopeStyle glm4_style(const Model& m) {
  if (!m.has("rope.dimension_sections")) return RopeStyle::pairs;
  const Metadata::Integers sections = m.integers("rope.dimension_sections");
  return sections.size() > 1 && sections[0] > 0 && sections[1] > 0 ? RopeStyle::halves
                                                                   : RopeStyle::pairs;
}

void record_glm4(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m, {glm4_style(m)});
  for (const Layer& l : m.layers()) {
    x += rms_norm(attention(l, rms_norm(x, l["attn_norm"]), rope), l["post_attention_norm"]);
    x += rms_norm(gated_ffn(l, rms_norm(x, l["ffn_norm"])), l["post_ffw_norm"]);
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_glm(FolderMapping& mapping) {
  map_decoder(mapping, 131072);
  mapping.settings.set("attention.head_count_kv", 2);
  mapping.settings.set("attention.key_length", 128);
  mapping.settings.set("attention.layer_norm_rms_epsilon", 1.5625e-7);
  mapping.settings.set("rope.partial_factor", 0.5);
  mapping.map_tensors({
      {"ffn_up", "mlp.gate_up_proj"},
      {"post_attention_norm", "post_self_attn_layernorm"},
      {"post_ffw_norm", "post_mlp_layernorm"},
  });
  mapping.bias_if("attention_bias", true, {"attn_q", "attn_k", "attn_v"});
}

TensorParts glm4_layout(const Model& gguf, const std::string& name, int rows) {
  if ((name != "attn_q" && name != "attn_k") || glm4_style(gguf) == RopeStyle::pairs) {
    return {{name}};
  }
  const Order paired = paired_rows(gguf, rows);
  Order halves = runs_of(0, rows);
  std::ranges::sort(halves, {}, [&](int row) { return paired[row]; });
  return {{name, halves}};
}

}  // namespace

Architectures list() {
  return {{"chatglm", record_chatglm, {{"glm", map_glm}}},
          {"glm4", record_glm4, {{"glm4", map_glm}}, {.layout = glm4_layout}}};
}

}  // namespace puna::architectures::chatglm
