#include <array>
#include <cmath>

#include "model.h"

namespace puna::llama {
namespace {

constexpr std::array kScalingNames = {"none", "linear", "yarn", "longrope"};

// Only what differs from the file is kept, since any change loads the weights again.
class RopeChanges {
 public:
  RopeChanges(const llama_context_params& params, const LoadedModel& model, Overrides& changes)
      : params_(params), model_(model), changes_(changes) {}

  void find() {
    if (params_.rope_freq_base != 0) set("rope.freq_base", params_.rope_freq_base, 0);
    const char* in_file = model_.metadata.text(model_.key("rope.scaling.type"));
    const std::string old_type = in_file != nullptr ? in_file : "linear";
    const std::string type = scaling_type(old_type);
    if (type != old_type) changes_[model_.key("rope.scaling.type")] = type;
    if (type != "none" && params_.rope_freq_scale != 0)
      set("rope.scaling.factor", 1 / params_.rope_freq_scale,
          model_.setting("rope.scale_linear", 1));
    const double magnitude = model_.setting("rope.scaling.attn_factor", 0);
    const bool has_own_factors = old_type == "longrope" || (old_type != "yarn" && magnitude != 0);
    if (has_own_factors && (type == "yarn" || changes_.contains(model_.key("rope.scaling.factor"))))
      fail("rope_freq_scale and YaRN are not supported on top of this model's LongRoPE");
    if (type == "yarn") {
      find_yarn();
    } else if (params_.yarn_attn_factor >= 0) {
      // Despite its name, llama.cpp uses yarn_attn_factor only without YaRN.
      set("rope.scaling.attn_factor", (magnitude != 0 ? magnitude : 1) * params_.yarn_attn_factor,
          1);
    }
  }

 private:
  void set(const char* name, double value, double usual) {
    if (!(value > 0 && std::isfinite(value))) fail("the RoPE parameters make {} {}", name, value);
    if (float(value) != float(model_.setting(name, usual))) changes_[model_.key(name)] = value;
  }

  std::string scaling_type(const std::string& in_file) const {
    const int given = params_.rope_scaling_type;
    if (given < kUsualScaling || given > kLongRope) fail("there is no rope_scaling_type {}", given);
    std::string type = given == kUsualScaling ? in_file : kScalingNames[given];
    const float blend = params_.yarn_ext_factor;
    if (blend == 0 && type == "yarn") return "linear";
    if (blend > 0 && (type != "yarn" || blend != 1))
      fail("yarn_ext_factor is supported only as 0, or as 1 with YaRN");
    return type;
  }

  void find_yarn() {
    if (params_.yarn_beta_fast >= 0) set("rope.scaling.yarn_beta_fast", params_.yarn_beta_fast, 32);
    if (params_.yarn_beta_slow >= 0) set("rope.scaling.yarn_beta_slow", params_.yarn_beta_slow, 1);
    const char* name = "rope.scaling.original_context_length";
    const int64_t length = params_.yarn_orig_ctx;
    if (length != 0 && length != model_.size(name, model_.info.context_length))
      changes_[model_.key(name)] = length;
  }

  const llama_context_params& params_;
  const LoadedModel& model_;
  Overrides& changes_;
};

}  // namespace

Overrides overrides_for(const llama_context_params& params, const llama_model& model) {
  const LoadedModel& loaded = *model.loaded;
  Overrides changes;
  if (llama_model_rope_type(&model) != kNoRope) RopeChanges(params, loaded, changes).find();
  const bool is_causal = params.attention_type == kCausal;
  if (params.attention_type != kUsualAttention && is_causal == loaded.has(PUNA_MODEL_BIDIRECTIONAL))
    changes[loaded.key("attention.causal")] = is_causal;
  return changes;
}

}  // namespace puna::llama
