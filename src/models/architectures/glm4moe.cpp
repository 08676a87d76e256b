// GLM-4.5 to 4.7: the usual attention, with DeepSeek-V3's experts.
#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/blocks/shared_experts.h"

namespace puna::architectures::glm4moe {
namespace {

void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    const bool qk_norm = m.flag("attention.qk_norm", l["attn_q_norm"].exists());
    x += attention(l, rms_norm(x, l["attn_norm"]), rope, {.qk_norm = qk_norm});
    add_shared_and_routed_experts(l, x, rms_norm(x, l["post_attention_norm"]),
                                  {.sigmoid = true, .group_top = 2});
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

template <bool kIsMultimodal>
void map(FolderMapping& mapping) {
  map_decoder(mapping, kIsMultimodal ? 65536 : 131072);
  map_sigmoid_experts(mapping);
  mapping.keys["attention.qk_norm"] = "use_qk_norm";
  mapping.tensors["post_attention_norm"] = "post_attention_layernorm";
  mapping.set_defaults({{"attention.qk_norm", false},
                        {"attention.head_count_kv", 8},
                        {"attention.layer_norm_rms_epsilon", 1e-5},
                        {"rope.partial_factor", 0.5},
                        {"expert_used_count", 8},
                        {"expert_group_used_count", 1}});
  mapping.bias_if("attention_bias", kIsMultimodal, {"attn_q", "attn_k", "attn_v"});
}

}  // namespace

Architectures list() {
  return {{"glm4moe",
           record,
           {{"glm4_moe", map<false>}, {"glm4v_moe", map<true>}, {"glm4v_moe_text", map<true>}}}};
}

}  // namespace puna::architectures::glm4moe
