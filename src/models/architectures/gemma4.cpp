// Gemma 4. Its sliding-window and global layers have different head sizes, and the last layers may
// share an earlier layer's KV cache. Small models add per-layer embeddings, and large ones MoE.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/families/gemma.h"

namespace puna::architectures::gemma4 {
namespace {

constexpr Function kGelu = Function::gelu_tanh;
constexpr int64_t kMaxLayers = 4096;

Value bare_norm(const Model& m, Value x, int group = 0) {
  return norm(x, {Norm::Kind::rms, group, rms_epsilon(m)});
}

// The attention of the sliding-window layers, or of the global ones.
class LayerKind {
 public:
  explicit LayerKind(bool slides) : slides_(slides), suffix_(slides ? "_swa" : "") {}

  Value attention(const Layer& l, Value x, bool shares_cache) {
    Model& m = l.model;
    const Heads heads = heads_in(l);
    const int head = heads.cache.key_width;
    const Qkv qkv = project(l, x, heads, shares_cache);
    if (rope_.angles.id == kNoValue) {
      rope_ = rotary(m, {.head_width = head, .width = m.is_folder() ? head : 0, .suffix = suffix_});
    }
    if (head != rope_.rope.head_width) {
      fail("the head size of layer {} differs from that of earlier layers of its type", l.index);
    }
    const Value queries = rope_(rms_norm(qkv.queries, l["attn_q_norm"], head));
    if (!shares_cache) {
      cache_ = m.recorder().add_cache(heads.cache);
      cache_write(cache_, rope_(rms_norm(qkv.keys, l["attn_k_norm"], head)),
                  bare_norm(m, qkv.values, head));
    } else if (cache_ < 0 || m.recorder().plan().caches[cache_].heads != heads.cache.heads) {
      fail("{} leaves layer {} with no earlier layer like it to share keys with",
           m.key_in_file("attention.shared_kv_layers"), l.index);
    }
    return attention_output(l, attend(queries, {.cache = cache_, .scale = 1}));
  }

 private:
  Heads heads_in(const Layer& l) const {
    const int queries = l.size("attention.head_count");
    const int kv_heads = l.size("attention.head_count_kv", queries);
    if (queries % kv_heads != 0) {
      fail("{} is {} in layer {}, which does not divide the {} query heads",
           l.model.key_in_file("attention.head_count_kv"), kv_heads, l.index, queries);
    }
    const int head = l.size("attention.key_length" + suffix_, l["attn_q_norm"].rows());
    return {queries,
            {kv_heads, head, head, slides_ ? l.model.size("attention.sliding_window") : 0}};
  }

  Qkv project(const Layer& l, Value x, const Heads& heads, bool shares_cache) const {
    Model& m = l.model;
    if (shares_cache) {  // checkpoints still hold the unused K and V weights
      for (const char* unused : {"attn_k", "attn_v", "self_attn.k_", "self_attn.v_"}) {
        m.ignore(l.prefix + unused);
      }
    }
    const bool keys_are_values =
        m.is_folder() ? !slides_ && m.flag("attention.k_eq_v", false) : !l["attn_v"].exists();
    if (l["attn_qkv"].exists() || !(shares_cache || keys_are_values)) {
      return project_qkv(l, x, heads);
    }
    const Value queries = linear(x, l["attn_q"].weights(heads.query_width(), x.width()));
    if (shares_cache) return {queries, {}, {}};
    const Value keys = linear(x, l["attn_k"].weights(heads.key_width(), x.width()));
    return {queries, keys, keys};
  }

  bool slides_;
  std::string suffix_;
  Rotary rope_;
  int cache_ = -1;  // of the latest layer that has one
};

Value feed_forward(const Layer& l, Value x) {
  const Model& m = l.model;
  const Value dense = gated_ffn(l, rms_norm(x, l["ffn_norm"]), {kGelu});
  if (!m.flag("has_experts", l["ffn_gate_inp"].exists())) return dense;

  std::vector<float> gain = l["ffn_gate_inp.scale"].vector(x.width());
  for (float& value : gain) value /= std::sqrt(float(x.width()));
  Route settings{.normalise = true};
  if (const Parameter scales = l["ffn_down_exps.scale"]; m.is_folder() || scales.exists()) {
    settings.expert_scales = scales.vector(m.size("expert_count"));
  }
  const Routing routing =
      route_experts(l, norm(x, {Norm::Kind::rms, 0, rms_epsilon(m), gain}), settings);
  const Value sparse = gated_experts(l, rms_norm(x, l["pre_ffw_norm_2"]), routing, kGelu);
  const Value normed = rms_norm(dense, l["post_ffw_norm_1"]);
  return normed + rms_norm(sparse, l["post_ffw_norm_2"]);
}

// `width` columns for each layer, from a table of their own and from the token's embedding.
Value per_layer_inputs(Model& m, Value x, int width) {
  const int all = times(width, m.size("block_count"));
  const Parameter table = m["per_layer_token_embd"];
  const int rows = m.size("vocab_size_per_layer_input", table.rows());
  if (rows < m[m["token_embd"].exists() ? "token_embd" : "output"].rows()) {
    fail("vocab_size_per_layer_input is {}, which does not cover the vocabulary", rows);
  }
  const Value own = m.recorder().gather({table.matrix(rows, all),
                                         [](const TokenInput& input) { return input.token; },
                                         std::sqrt(float(width))});
  const Value projected = Value(linear(x, m["per_layer_model_proj"].weights(all, x.width()))) *
                          (1 / std::sqrt(float(x.width())));
  return (rms_norm(projected, m["per_layer_proj_norm"], width) + own) *
         float(1 / std::numbers::sqrt2);
}

Value per_layer_block(const Layer& l, Value x, Value input) {
  const Value gate = apply(activation_of(l.model, kGelu),
                           linear(x, l["inp_gate"].weights(input.width(), x.width())));
  return linear(gate * input, l["proj"].weights(x.width(), input.width()));
}

void record(Model& m) {
  m.ignore("vision_embedder.");
  Value x = gemma_embed(m);
  constexpr const char* kExtra = "embedding_length_per_layer_input";
  const int extra = m.integer(kExtra, 0) == 0 ? 0 : m.size(kExtra);
  const Value inputs = extra > 0 ? per_layer_inputs(m, x, extra) : Value();
  const int64_t shared = m.integer("attention.shared_kv_layers", 0);
  LayerKind local(true);
  LayerKind global(false);
  for (const Layer& l : m.layers()) {
    LayerKind& kind = l.integer("attention.sliding_window_pattern") != 0 ? local : global;
    const bool shares_cache = m.size("block_count") - l.index <= shared;
    const Value attended = kind.attention(l, rms_norm(x, l["attn_norm"]), shares_cache);
    x += rms_norm(attended, l["post_attention_norm"]);
    x += rms_norm(feed_forward(l, x), l["post_ffw_norm"]);
    if (extra > 0) {
      x += rms_norm(per_layer_block(l, x, inputs.columns(l.index * extra, extra)), l["post_norm"]);
    }
    if (const Parameter scale = l["layer_output_scale"]; scale.exists()) x = x * scale.vector(1);
  }
  m.output(gemma_head(m, x, soft_cap_of(m, "final_logit_softcapping", 30)));
}

Metadata::Integers sliding_layers(FolderMapping& mapping) {
  const int64_t count = mapping.config.find_integer("num_hidden_layers").value_or(30);
  if (count < 1 || count > kMaxLayers) {
    fail("num_hidden_layers is {}, but must be from 1 to {}", count, kMaxLayers);
  }
  map_sliding_window(mapping, 0);
  Metadata::Integers slides(count);
  for (int i = 0; i < count; ++i) slides[i] = i % 6 < 5 ? 1 : 0;
  if (mapping.settings.has("attention.sliding_window_pattern")) {
    slides = mapping.settings.integers("attention.sliding_window_pattern");
  }
  if (std::ssize(slides) != count) {
    fail("layer_types has {} entries, but num_hidden_layers is {}", slides.size(), count);
  }
  slides.back() = 0;  // as transformers insists
  return slides;
}

// config.json describes the global layers by keys of their own, or each layer in per_layer_config.
void map_layers(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  const Metadata::Integers slides = sliding_layers(mapping);
  const auto each_layer = [&](const char* key, int64_t usual) {
    return Metadata::Integers(slides.size(), config.find_integer(key).value_or(usual));
  };
  Metadata::Integers head_sizes = each_layer("head_dim", 256);
  Metadata::Integers kv_heads = each_layer("num_key_value_heads", 4);
  Metadata::Integers widths = each_layer("intermediate_size", 9216);

  constexpr std::string_view kPrefix = "per_layer_config.";
  bool is_listed = false;
  for (const auto& [key, value] : config.entries()) {
    if (!key.starts_with(kPrefix)) continue;
    size_t layer = SIZE_MAX;
    const std::string_view name =
        std::from_chars(key.data() + kPrefix.size(), key.data() + key.size(), layer).ptr;
    if (layer >= slides.size() || (name != ".head_dim" && name != ".num_key_value_heads")) {
      fail("setting {} is not supported", quote(key));
    }
    (name == ".head_dim" ? head_sizes : kv_heads)[layer] = config.integer(key);
    is_listed = true;
  }
  const bool k_eq_v = config.find_flag("attention_k_eq_v").value_or(false);
  const bool doubles = config.find_flag("use_double_wide_mlp").value_or(false);
  const int64_t shared = config.find_integer("num_kv_shared_layers").value_or(0);
  for (size_t i = 0; i < slides.size(); ++i) {
    if (doubles && int64_t(slides.size() - i) <= shared) {
      widths[i] = 2 * std::clamp<int64_t>(widths[i], 0, INT32_MAX);
    }
    if (!is_listed && k_eq_v && slides[i] == 0) {
      kv_heads[i] = config.find_integer("num_global_key_value_heads").value_or(kv_heads[i]);
    }
  }

  for (const char* key :
       {"feed_forward_length", "attention.head_count_kv", "attention.key_length"}) {
    mapping.keys.erase(key);
  }
  // If neither is given, the tensors decide. An empty per_layer_config counts as absent.
  if (!is_listed) mapping.keys["attention.key_length"] = "global_head_dim";
  mapping.settings.set("attention.key_length", is_listed ? head_sizes : Metadata::Value());
  mapping.settings.set("attention.key_length_swa", head_sizes);
  mapping.settings.set("attention.head_count_kv", kv_heads);
  mapping.settings.set("feed_forward_length", widths);
  mapping.settings.set("attention.sliding_window_pattern", slides);
  mapping.settings.set("attention.k_eq_v", k_eq_v);
  mapping.settings.set("block_count", std::ssize(slides));
}

// The unified model has neither experts nor per-layer embeddings.
void map_unified(FolderMapping& mapping) {
  const std::string global = "rope_parameters.full_attention.";
  if (!mapping.config.has(global + "rope_type")) {
    for (const char* flat : {"rope_scaling.rope_type", "rope_parameters.rope_type"}) {
      mapping.require(flat, {});
    }
    mapping.config.set(global + "rope_type", "proportional");
    mapping.config.set(global + "partial_rotary_factor", 0.25);
    mapping.config.set(global + "rope_theta", 1e6);
  }
  map_gemma_decoder(mapping, 262144);
  map_local_rope(mapping);
  map_layers(mapping);
  mapping.require("use_bidirectional_attention", {"vision"});
  mapping.keys["attention.shared_kv_layers"] = "num_kv_shared_layers";
  mapping.settings.set("attention.sliding_window", 1024);
  mapping.settings.set("has_experts", false);
  mapping.tensors["layer_output_scale"] = "layer_scalar";
}

void map_gemma4(FolderMapping& mapping) {
  map_unified(mapping);
  mapping.settings.set("context_length", 131072);
  mapping.settings.set("attention.sliding_window", 512);
  if (!mapping.config.is_null("hidden_size_per_layer_input")) {
    mapping.settings.set("embedding_length_per_layer_input", 256);
  }
  mapping.map_keys({
      {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
      {"vocab_size_per_layer_input", "vocab_size_per_layer_input"},
      {"has_experts", "enable_moe_block"},
      {"expert_count", "num_experts"},
      {"expert_used_count", "top_k_experts"},
      {"expert_feed_forward_length", "moe_intermediate_size|expert_intermediate_size"},
  });
  mapping.map_tensors({
      {"per_layer_token_embd", "embed_tokens_per_layer"},
      {"per_layer_model_proj", "per_layer_model_projection"},
      {"per_layer_proj_norm", "per_layer_projection_norm"},
      {"inp_gate", "per_layer_input_gate"},
      {"proj", "per_layer_projection"},
      {"post_norm", "post_per_layer_input_norm"},
      {"ffn_gate_inp", "router.proj"},
      {"ffn_gate_inp.scale", "router.scale"},
      {"ffn_down_exps.scale", "router.per_expert_scale"},
      {"ffn_gate_up_exps", "experts.gate_up_proj"},
      {"ffn_gate_exps", "experts.{}.gate_proj"},
      {"ffn_up_exps", "experts.{}.up_proj"},
      {"ffn_down_exps", "experts.down_proj|experts.{}.down_proj"},
      {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
      {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
      {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
  });
}

void amend(Model& m, GgufBuilder& builder) {
  // llama.cpp shares the last two caches, and takes the last for a global one.
  const Metadata::Integers pattern = m.integers("attention.sliding_window_pattern");
  const int64_t shared = m.integer("attention.shared_kv_layers", 0);
  const int64_t own = std::ssize(pattern) - shared;
  if (shared > 0 && (own < 2 || pattern[own - 1] != 0 || pattern[own - 2] == 0)) {
    refuse_for_gguf("this num_kv_shared_layers with these layer_types");
  }
  int global_head = 0;
  for (const Layer& l : m.layers()) {
    const bool slides = l.integer("attention.sliding_window_pattern") != 0;
    const std::string suffix = slides ? "_length_swa" : "_length";
    const int head = l["attn_q_norm"].rows();
    builder.settings["attention.key" + suffix] = int64_t{head};
    builder.settings["attention.value" + suffix] = int64_t{head};
    if (!slides) global_head = head;
  }
  builder.settings.emplace("final_logit_softcapping", 0.0);
  builder.settings.emplace("embedding_length_per_layer_input", 0);
  builder.settings.emplace("attention.shared_kv_layers", 0);
  builder.tensors.emplace("rope_freqs.weight",
                          tensor_of({global_head / 2}, std::vector<float>(global_head / 2, 1)));
}

// Unlike `plain_layout`, this keeps the experts' gate and up matrices fused.
TensorParts layout(const Model& /*gguf*/, const std::string& name, int /*rows*/) {
  return {{name}};
}

}  // namespace

Architectures list() {
  return {{"gemma4",
           record,
           {{"gemma4", map_gemma4},
            {"gemma4_text", map_gemma4},
            {"gemma4_unified", map_unified},
            {"gemma4_unified_text", map_unified}},
           {amend, layout}}};
}

}  // namespace puna::architectures::gemma4
