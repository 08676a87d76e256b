#include "models/blocks/latent_attention.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/norms.h"
#include "models/mapping/folder_settings.h"
#include "models/mapping/gguf_draft.h"

namespace puna {
namespace {

constexpr const char* kLogMultiplier = "rope.scaling.yarn_log_multiplier";

int unturned_width(const Model& model, int turned) {
  if (model.is_folder()) return model.size("attention.unturned_length");
  const char* key =
      model.has("attention.key_length_mla") ? "attention.key_length_mla" : "attention.key_length";
  if (model.size(key) <= turned) {
    fail("{} must be greater than {}", model.key_in_file(key),
         model.key_in_file("rope.dimension_count"));
  }
  return model.size(key) - turned;
}

// YaRN's correction of the whole score, and not just of its turned columns.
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
      turned_(model.size("rope.dimension_count")),
      unturned_(unturned_width(model, turned_)),
      value_width_(model.size("attention.value_length_mla",
                              model.size("attention.value_length",
                                         std::max(1, model.size("embedding_length") / heads_)))) {
  if (!model.flag("attention.causal", true)) {
    fail("{} must be true for this model", model.key_in_file("attention.causal"));
  }
  if (model.number("attention.temperature_scale", 0) != 0) {
    fail("{} is not supported", model.key_in_file("attention.temperature_scale"));
  }
  const double magnitude = score_magnitude(model);
  scale_ = float(magnitude * magnitude / std::sqrt(double(unturned_ + turned_)));
  RotaryOptions options{style, turned_, turned_};
  // A GGUF lacks mscale. It equals mscale_all_dim in every known model, and the two then cancel.
  if (model.number(kLogMultiplier, 0) != 0) {
    options.magnitude = model.number("rope.scaling.attn_factor", 1);
  }
  rotary_ = rotary(model, options);
}

Value LatentAttention::project_queries(const Layer& layer, Value x) const {
  const int width = times(heads_, unturned_ + turned_);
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
    return {layer["attn_k_b"].bank(heads_, rank_, unturned_),
            layer["attn_v_b"].bank(heads_, value_width_, rank_)};
  }
  const int head_rows = unturned_ + value_width_;
  const Tensor both = layer["attn_kv_b"].matrix(times(heads_, head_rows), rank_);
  Expansions split;
  for (int first = 0; first < both.rows(); first += head_rows) {
    split.keys.push_back({both.slice_rows(first, unturned_).transposed()});
    split.values.push_back({both.slice_rows(first + unturned_, value_width_)});
  }
  return split;
}

Projection LatentAttention::operator()(const Layer& layer, Value x) const {
  const Value queries = project_queries(layer, x);
  const Value compressed = linear(x, layer["attn_kv_a_mqa"].weights(rank_ + turned_, x.width()));
  const Value latent = latent_norm(compressed.columns(0, rank_), layer["attn_kv_a_norm"]);
  const Value key = concat({latent, rotary_(compressed.columns(rank_, turned_))});

  Expansions expand = expansions(layer);
  const int head_width = unturned_ + turned_;
  const Value absorbed = concat_heads(
      heads_,
      {grouped_linear(head_columns(queries, head_width, 0, unturned_), std::move(expand.keys)),
       rotary_(head_columns(queries, head_width, unturned_, turned_))});
  const Value mixed =
      self_attend({absorbed, key, latent}, {heads_, {1, key.width(), rank_}}, {.scale = scale_});
  return attention_output(layer, grouped_linear(mixed, std::move(expand.values)));
}

void map_latent_attention(FolderMapping& mapping) {
  mapping.map_keys({
      {"attention.q_lora_rank", "q_lora_rank"},
      {"attention.kv_lora_rank", "kv_lora_rank"},
      {"attention.unturned_length", "qk_nope_head_dim"},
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
  require_whole_rope(mapping);
}

void amend_latent_attention(Model& folder, GgufDraft& draft) {
  const int heads = folder.size("attention.head_count");
  const int turned = folder.size("rope.dimension_count");
  draft.settings["attention.key_length"] = int64_t{unturned_width(folder, turned) + turned};
  draft.settings["attention.head_count_kv"] = int64_t{heads};
  draft.settings.emplace("attention.value_length", folder.size("embedding_length") / heads);
  draft.settings.emplace("attention.q_lora_rank", 0);
}

}  // namespace puna
