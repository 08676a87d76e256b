// Gemma; Gemma 2, which adds sliding windows, soft caps and a norm after each block; and Gemma 3,
// which adds QK-norm and gives the sliding-window layers their own RoPE.
#include <cmath>

#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/families/gemma.h"

namespace puna::architectures::gemma {
namespace {

// transformers applies RoPE to whole heads, whatever partial_rotary_factor says.
Rotary whole_rotary(Model& m, const std::string& suffix = "") {
  return rotary(m, {.width = m.is_folder() ? m.size("attention.key_length") : 0, .suffix = suffix});
}

// The attention scale, which GGUF does not record. It comes from the head size, except in the 27B
// models, which are told by their layer count.
float query_scale(const Model& m, const Heads& heads, int layers_of_27b) {
  const int usual = m.size("block_count") == layers_of_27b
                        ? std::max(1, m.size("embedding_length") / heads.queries)
                        : heads.cache.key_width;
  return 1 / std::sqrt(m.positive("attention.query_scalar", float(usual)));
}

void finish_layer(const Layer& l, Value& x, Value mixed) {
  x += rms_norm(attention_output(l, mixed), l["post_attention_norm"]);
  x +=
      rms_norm(gated_ffn(l, rms_norm(x, l["ffn_norm"]), {Function::gelu_tanh}), l["post_ffw_norm"]);
}

void record_gemma(Model& m) {
  Value x = gemma_embed(m);
  const Rotary rope = whole_rotary(m);
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"]), rope);
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]), {Function::gelu_tanh});
  }
  m.output(gemma_head(m, x, 0));
}

void record_gemma2(Model& m) {
  Value x = gemma_embed(m);
  const Rotary global = whole_rotary(m);
  const Rotary local = m.has("rope.freq_base_swa") ? whole_rotary(m, "_swa") : global;
  const float cap = soft_cap_of(m, "attn_logit_softcapping", 50);
  for (const Layer& l : m.layers()) {
    Heads heads = heads_of(l, 2);
    // The first GGUF files left the window out.
    if (!m.is_folder() && !m.has("attention.sliding_window") && l.index % 2 == 0) {
      heads.cache.window = 4096;
    }
    const Rotary& rope = heads.cache.window > 0 ? local : global;
    const Qkv qkv = project_qkv(l, rms_norm(x, l["attn_norm"]), heads);
    finish_layer(l, x,
                 self_attend({rope(qkv.queries), rope(qkv.keys), qkv.values}, heads,
                             {.scale = query_scale(m, heads, 46), .soft_cap = cap}));
  }
  m.output(gemma_head(m, x, soft_cap_of(m, "final_logit_softcapping", 30)));
}

// transformers soft-caps the logits of the text-only Gemma 3, but not of the multimodal one.
bool is_multimodal(const Model& m) {
  return m.checkpoint().metadata.find_string("model_type") == "gemma3";
}

void record_gemma3(Model& m) {
  Value x = gemma_embed(m);
  const Rotary global = whole_rotary(m);
  const Rotary local = whole_rotary(m, "_swa");
  for (const Layer& l : m.layers()) {
    const Heads heads = heads_of(l, m.size("attention.window_period", 6));
    const Rotary& rope = heads.cache.window > 0 ? local : global;
    Qkv qkv = project_qkv(l, rms_norm(x, l["attn_norm"]), heads);
    qkv.queries = rope(rms_norm(qkv.queries, l["attn_q_norm"], heads.cache.key_width));
    qkv.keys = rope(rms_norm(qkv.keys, l["attn_k_norm"], heads.cache.key_width));
    finish_layer(l, x, self_attend(qkv, heads, {.scale = query_scale(m, heads, 62)}));
  }
  m.output(gemma_head(m, x, is_multimodal(m) ? 0 : soft_cap_of(m, "final_logit_softcapping", 0)));
}

void map_common(FolderMapping& mapping, int64_t default_context_length) {
  map_gemma_decoder(mapping, default_context_length);
  mapping.require("use_bidirectional_attention", {false});
  mapping.keys["attention.query_scalar"] = "query_pre_attn_scalar";
  mapping.settings.set("attention.query_scalar", 256.0);
  mapping.plus_one = {"attn_norm", "attn_q_norm",   "attn_k_norm", "post_attention_norm",
                      "ffn_norm",  "post_ffw_norm", "output_norm"};
}

void map_gemma(FolderMapping& mapping) {
  map_common(mapping, 8192);
  // The first checkpoints say "gelu" and mean its tanh form, which is the default.
  mapping.keys.erase("activation");
  if (mapping.config.find_string("hidden_act") != "gelu") mapping.keys["activation"] = "hidden_act";
  mapping.tensors["ffn_norm"] = "post_attention_layernorm";
  mapping.settings.set("embedding_length", 3072);
  mapping.settings.set("feed_forward_length", 24576);
  mapping.settings.set("block_count", 28);
  mapping.settings.set("attention.head_count", 16);
  mapping.settings.set("attention.head_count_kv", 16);
}

void map_gemma2(FolderMapping& mapping) {
  map_common(mapping, 8192);
  map_sliding_window(mapping, 0);
  for (const auto& [key, usual] :
       {std::pair{"attn_logit_softcapping", 50.0}, {"final_logit_softcapping", 30.0}}) {
    mapping.keys[key] = key;
    if (!mapping.config.is_null(key)) mapping.settings.set(key, usual);
  }
}

void map_gemma3(FolderMapping& mapping) {
  map_common(mapping, 131072);
  map_sliding_window(mapping, 0);
  map_local_rope(mapping);
  mapping.map_keys({
      {"attention.window_period", "sliding_window_pattern"},
      {"rope.freq_base",
       "rope_scaling.rope_theta|rope_parameters.full_attention.rope_theta|rope_theta", 1e6},
  });
}

void amend_gemma3(Model& m, GgufBuilder& builder) {
  if (is_multimodal(m)) builder.settings.erase("final_logit_softcapping");
  if (const auto period = builder.settings.extract("attention.window_period")) {
    builder.settings.emplace("attention.sliding_window_pattern", period.mapped());
  }
}

}  // namespace

Architectures list() {
  return {{"gemma", record_gemma, {{"gemma", map_gemma}}},
          {"gemma2", record_gemma2, {{"gemma2", map_gemma2}}},
          {"gemma3",
           record_gemma3,
           {{"gemma3_text", map_gemma3}, {"gemma3", map_gemma3}},
           {amend_gemma3}}};
}

}  // namespace puna::architectures::gemma
