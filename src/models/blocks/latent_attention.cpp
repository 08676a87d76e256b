#include "models/blocks/latent_attention.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/norms.h"
#include "models/mapping/gguf_builder.h"

namespace puna {
namespace {

constexpr const char* kLogMultiplier = "rope.scaling.yarn_log_multiplier";

int nope_width(const Model& model, int rope_width) {
  if (model.is_folder()) return model.size("attention.nope_length");
  const char* key =
      model.has("attention.key_length_mla") ? "attention.key_length_mla" : "attention.key_length";
  if (model.size(key) <= rope_width) {
    fail("{} must be greater than {}", model.key_in_file(key),
         model.key_in_file("rope.dimension_count"));
  }
  return model.size(key) - rope_width;
}

// YaRN's mscale. In MLA it scales the whole score, not only the RoPE columns' share.
double score_magnitude(const Model& model) {
  const double weight = model.is_folder() ? model.number("rope.scaling.mscale_all_dim", 0)
                                          : model.number(kLogMultiplier, 0) * 10;
  const std::string type = model.text("rope.scaling.type", "none");
  if (weight == 0 || type == "none" || type == "default") return 1;
  return yarn_magnitude(model.positive("rope.scaling.factor"), weight);
}

// transformers does not give rms_norm_eps to these norms.
Value latent_norm(Value x, const Parameter& gain) {
  const float epsilon = gain.model().is_folder() ? 1e-6F : rms_epsilon(gain.model());
  return norm(x, {.epsilon = epsilon, .gain = gain.vector(x.width())});
}

}  // namespace

LatentAttention::LatentAttention(Model& model, RopeStyle style)
    : heads_(model.size("attention.head_count")),
      rank_(model.size("attention.kv_lora_rank")),
      rope_width_(model.size("rope.dimension_count")),
      nope_width_(nope_width(model, rope_width_)),
      value_width_(model.size("attention.value_length_mla",
                              model.size("attention.value_length",
                                         std::max(1, model.size("embedding_length") / heads_)))) {
  require_causal(model);
  if (model.number("attention.temperature_scale", 0) != 0) {
    fail("{} is not supported", model.key_in_file("attention.temperature_scale"));
  }
  const double magnitude = score_magnitude(model);
  scale_ = float(magnitude * magnitude / std::sqrt(double(nope_width_ + rope_width_)));
  RotaryOptions options{style, rope_width_, rope_width_};
  // A GGUF lacks mscale. It equals mscale_all_dim in every known model, and the two then cancel.
  if (model.number(kLogMultiplier, 0) != 0) {
    options.magnitude = model.number("rope.scaling.attn_factor", 1);
  }
  rotary_ = rotary(model, options);
}

Value LatentAttention::project_queries(const Layer& layer, Value x) const {
  const int width = times(heads_, nope_width_ + rope_width_);
  if (layer.model.integer("attention.q_lora_rank", 0) == 0) {
    return linear(x, layer["attn_q"].weights(width, x.width()));
  }
  const int rank = layer.size("attention.q_lora_rank");
  const Value latent = linear(x, layer["attn_q_a"].weights(rank, x.width()));
  return linear(latent_norm(latent, layer["attn_q_a_norm"]),
                layer["attn_q_b"].weights(width, rank));
}

LatentAttention::Expansions LatentAttention::expansions(const Layer& layer) const {
  if (layer["attn_k_b"].exists()) {
    return {layer["attn_k_b"].bank(heads_, rank_, nope_width_),
            layer["attn_v_b"].bank(heads_, value_width_, rank_)};
  }
  const int head_rows = nope_width_ + value_width_;
  const Tensor both = layer["attn_kv_b"].matrix(times(heads_, head_rows), rank_);
  Expansions split;
  for (int first = 0; first < both.rows(); first += head_rows) {
    split.keys.push_back({both.slice_rows(first, nope_width_).transposed()});
    split.values.push_back({both.slice_rows(first + nope_width_, value_width_)});
  }
  return split;
}

Projection LatentAttention::operator()(const Layer& layer, Value x) const {
  const Value queries = project_queries(layer, x);
  const Value compressed =
      linear(x, layer["attn_kv_a_mqa"].weights(rank_ + rope_width_, x.width()));
  const Value latent = latent_norm(compressed.columns(0, rank_), layer["attn_kv_a_norm"]);
  const Value key = concat({latent, rotary_(compressed.columns(rank_, rope_width_))});

  Expansions expand = expansions(layer);
  const int head_width = nope_width_ + rope_width_;
  const Value absorbed = concat_heads(
      heads_,
      {grouped_linear(head_columns(queries, head_width, 0, nope_width_), std::move(expand.keys)),
       rotary_(head_columns(queries, head_width, nope_width_, rope_width_))});
  const Value mixed =
      self_attend({absorbed, key, latent}, {heads_, {1, key.width(), rank_}}, {.scale = scale_});
  return attention_output(layer, grouped_linear(mixed, std::move(expand.values)));
}

void map_latent_attention(FolderMapping& mapping) {
  mapping.map_keys({
      {"attention.q_lora_rank", "q_lora_rank"},
      {"attention.kv_lora_rank", "kv_lora_rank"},
      {"attention.nope_length", "qk_nope_head_dim"},
      {"attention.value_length", "v_head_dim"},
      {"rope.dimension_count", "qk_rope_head_dim"},
  });
  mapping.map_tensors({
      {"attn_q_a", "self_attn.q_a_proj"},
      {"attn_q_a_norm", "self_attn.q_a_layernorm"},
      {"attn_q_b", "self_attn.q_b_proj"},
      {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
      {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
      {"attn_kv_b", "self_attn.kv_b_proj"},
  });
  mapping.bias_if("attention_bias", false, {"attn_q_a", "attn_kv_a_mqa", "attn_output"});
  mapping.require_whole_rope();
}

void amend_latent_attention(Model& folder, GgufBuilder& builder) {
  const int heads = folder.size("attention.head_count");
  const int rope_width = folder.size("rope.dimension_count");
  builder.settings["attention.key_length"] = int64_t{nope_width(folder, rope_width) + rope_width};
  builder.settings["attention.head_count_kv"] = int64_t{heads};
  builder.settings.emplace("attention.value_length", folder.size("embedding_length") / heads);
  builder.settings.emplace("attention.q_lora_rank", 0);
}

}  // namespace puna
