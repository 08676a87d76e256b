// DeepSeek-V2 and V3 (MLA and MoE), and the models built like them, such as GLM-4.7-Flash.
#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/blocks/latent_attention.h"
#include "models/blocks/shared_experts.h"

namespace puna::architectures::deepseek {
namespace {

// GLM-4.7-Flash's GGUFs omit that it routes by sigmoid. Like llama.cpp, detect it by its sizes.
bool is_glm_flash(Model& m, size_t layers) {
  return !m.is_folder() && (layers == 47 || layers == 48) && m["token_embd"].rows() == 154880;
}

void record(Model& m) {
  Value x = embed(m);
  const LatentAttention attention(
      m, m.flag("rope.interleave", true) ? RopeStyle::pairs : RopeStyle::halves);
  const std::vector<Layer> layers = m.layers();
  const Route routing{.sigmoid = is_glm_flash(m, layers.size()),
                      .group_top = m.flag("expert_group_by_best", false) ? 1 : 2};
  for (const Layer& l : layers) {
    x += attention(l, rms_norm(x, l["attn_norm"]));
    add_shared_and_routed_experts(l, x, rms_norm(x, l["ffn_norm"]), routing);
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_deepseek(FolderMapping& mapping, int64_t context_length) {
  map_decoder(mapping, context_length);
  map_latent_attention(mapping);
  mapping.set_defaults({{"attention.q_lora_rank", 1536},
                        {"attention.kv_lora_rank", 512},
                        {"attention.nope_length", 128},
                        {"attention.value_length", 128},
                        {"rope.dimension_count", 64}});
}

void map_v2(FolderMapping& mapping) {
  map_deepseek(mapping, 2048);
  map_shared_experts(mapping);
  mapping.require("scoring_func", {"softmax"});
  mapping.require("topk_method", {"greedy", "group_limited_greedy"});
  if (mapping.config.find_string("topk_method") != "group_limited_greedy") {
    mapping.keys.erase("expert_group_count");
  }
  mapping.keys.erase("expert_weights_norm");  // transformers never normalises V2's
  mapping.set_defaults({{"expert_group_by_best", true}, {"expert_shared_count", 2}});
  mapping.bias_if(
      "mlp_bias", false,
      {"ffn_gate", "ffn_up", "ffn_down", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"});
}

void map_v3(FolderMapping& mapping) {
  map_deepseek(mapping, 4096);
  map_sigmoid_experts(mapping);
  mapping.keys["rope.interleave"] = "rope_interleave";
  mapping.settings.set("rope.interleave", !mapping.config.is_null("rope_interleave"));
  mapping.set_defaults({{"expert_weights_scale", 2.5},
                        {"expert_used_count", 8},
                        {"expert_group_count", 8},
                        {"expert_group_used_count", 4}});
}

void map_glm_lite(FolderMapping& mapping) {
  map_v3(mapping);
  mapping.set_defaults({{"context_length", 202752},
                        {"attention.layer_norm_rms_epsilon", 1e-5},
                        {"attention.q_lora_rank", 768},
                        {"attention.nope_length", 192},
                        {"attention.value_length", 256},
                        {"expert_weights_scale", 1.8},
                        {"expert_used_count", 4},
                        {"expert_group_count", 1},
                        {"expert_group_used_count", 1}});
}

void amend(Model& m, GgufBuilder& builder) {
  if (!m.flag("rope.interleave", true)) refuse_for_gguf("a rope_interleave that is not true");
  amend_latent_attention(m, builder);
  const int rank = m.size("attention.kv_lora_rank");
  Metadata::Entries& settings = builder.settings;
  // A GGUF's key and value lengths describe the KV cache, whose single head is the latent.
  settings["attention.key_length_mla"] = settings.at("attention.key_length");
  settings["attention.value_length_mla"] = settings.at("attention.value_length");
  settings["attention.key_length"] = int64_t{rank + m.size("rope.dimension_count")};
  settings["attention.value_length"] = int64_t{rank};
  settings["attention.head_count_kv"] = int64_t{1};
  settings.emplace("expert_gating_func", int64_t{1});
  settings.emplace("expert_shared_count", int64_t{0});
  if (m.text("rope.scaling.type", "") != "yarn") return;
  const double weight = m.number("rope.scaling.mscale_all_dim", 0);
  if (weight == 0) {
    builder.notes.emplace_back("llama.cpp scales attention otherwise without mscale_all_dim.");
    return;
  }
  if (m.number("rope.scaling.mscale", 0) != weight) {
    refuse_for_gguf("an mscale that differs from mscale_all_dim");
  }
  settings["rope.scaling.yarn_log_multiplier"] = 0.1 * weight;
  settings.erase("rope.scaling.attn_factor");
}

// A GGUF splits attn_kv_b by head into attn_k_b, which it transposes, and attn_v_b.
TensorParts layout(const Model& gguf, const std::string& name, int rows) {
  if (name != "attn_kv_b" || !gguf.has("attention.value_length_mla")) {
    return plain_layout(gguf, name, rows);
  }
  const int heads = gguf.size("attention.head_count");
  const int both = rows / heads;
  const int values = std::min(both, gguf.size("attention.value_length_mla"));
  return {{"attn_k_b", runs_of(0, both - values, heads, both), {}, heads, true},
          {"attn_v_b", runs_of(both - values, values, heads, both), {}, heads}};
}

}  // namespace

Architectures list() {
  return {{"deepseek2",
           record,
           {{"deepseek_v2", map_v2}, {"deepseek_v3", map_v3}, {"glm4_moe_lite", map_glm_lite}},
           {amend, layout}}};
}

}  // namespace puna::architectures::deepseek
