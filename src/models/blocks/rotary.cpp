#include "models/blocks/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/mapping/gguf_draft.h"

// The formulas are those of transformers' modeling_rope_utils.py.
namespace puna {
namespace {

constexpr int kMaxHeadWidth = 1 << 16;
constexpr double kTurn = 2 * std::numbers::pi;

class Frequencies {
 public:
  Frequencies(Model& model, const std::string& suffix, int width, double base)
      : usual(width / 2), model_(model), suffix_(suffix), log_base_(portable::log(base)) {
    // Rounded to single precision at each step, as in transformers.
    for (size_t i = 0; i < usual.size(); ++i) {
      usual[i] = 1 / float(portable::exp(log_base_ * (float(2 * i) / float(width))));
    }
  }

  void scale() {
    const std::string type = model_.text(key("type"), "linear");
    if (type == "longrope" || type == "su" ||
        (suffix_.empty() && model_["rope_factors_long"].exists())) {
      scale_as_longrope();
    } else if (type == "linear") {
      scale_linearly();
    } else if (type == "proportional") {
      scale_linearly();
      const double turned =
          model_.number("rope.partial_factor" + suffix_, 1) * double(usual.size());
      for (size_t i = 0; i < usual.size(); ++i) usual[i] = double(i + 1) <= turned ? usual[i] : 0;
    } else if (type == "llama3") {
      scale_as_llama3();
    } else if (type == "yarn") {
      scale_as_yarn();
    } else if (type != "none" && type != "default") {
      fail("RoPE scaling {} is not supported, only linear, llama3, yarn and longrope", quote(type));
    }
    // A GGUF holds Llama 3's scaling, and others, as a table of divisors.
    if (suffix_.empty() && model_["rope_freqs"].exists()) usual = divided("", "rope_freqs");
    magnitude *= model_.number(key("attn_factor"), 1);
  }

  // A GGUF has keys for linear scaling and YaRN, and tables of divisors for the other kinds.
  void write(GgufDraft& draft, const std::vector<float>& unscaled) const {
    const std::string type = model_.text(key("type"), "linear");
    const auto put_divisors = [&](const std::string& name, const std::vector<float>& scaled) {
      std::vector<float> divisors(scaled.size());
      std::ranges::transform(unscaled, scaled, divisors.begin(),
                             [](float a, float b) { return b == 0 ? 1e30F : a / b; });
      draft.put(name + ".weight", {std::ssize(scaled)}, std::move(divisors));
    };
    if (type == "linear" || !suffix_.empty()) return;
    draft.settings.erase(key("type"));
    draft.settings.erase(key("factor"));
    double implied = 1;
    if (type == "yarn") {
      draft.settings[key("type")] = type;
      draft.settings[key("factor")] = stretch();
      implied = yarn_magnitude(stretch());
    } else if (!when_long.empty()) {
      draft.settings[key("type")] = std::string("longrope");
      put_divisors("rope_factors_long", when_long);
      put_divisors("rope_factors_short", usual);
    } else if (type == "llama3" || type == "proportional") {
      put_divisors("rope_freqs", usual);
    }
    if (magnitude != implied) draft.settings[key("attn_factor")] = magnitude / implied;
  }

  std::vector<float> usual;
  std::vector<float> when_long;  // empty if they are the same
  double magnitude = 1;

 private:
  std::string key(std::string_view name) const {
    return fmt::format("rope.scaling.{}{}", name, suffix_);
  }
  int original_length() const {
    return model_.size(key("original_context_length"), model_.size("context_length"));
  }
  double stretch() const {
    return model_.positive(key("factor"),
                           float(model_.size("context_length")) / float(original_length()));
  }

  std::vector<float> divided(std::string_view setting, const char* tensor) const {
    std::vector<float> result = usual;
    if (model_.is_folder()) {
      const Metadata::Numbers divisors = model_.numbers(key(setting));
      if (divisors.size() != usual.size()) {
        fail("{} has {} numbers, not {}", model_.key_in_file(key(setting)), divisors.size(),
             usual.size());
      }
      std::ranges::transform(usual, divisors, result.begin(),
                             [](float a, double b) { return float(a / b); });
    } else {
      std::ranges::transform(usual, model_[tensor].vector(int(usual.size())), result.begin(),
                             std::divides());
    }
    return result;
  }

  void scale_linearly() {
    // Early GGUF files use the second key, and some write 0 for no scaling.
    for (const std::string& name : {key("factor"), "rope.scale_linear" + suffix_}) {
      if (model_.number(name, 0) == 0) continue;
      for (float& frequency : usual) frequency /= model_.positive(name);
      return;
    }
  }

  // Slows the waves that are longer than the original context, and blends those in between.
  void scale_as_llama3() {
    const float factor = model_.positive(key("factor"));
    const float low = model_.positive(key("low_freq_factor"));
    const float high = model_.positive(key("high_freq_factor"));
    for (float& frequency : usual) {
      const double turns = double(original_length()) * frequency / kTurn;
      const double kept = turns < low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
      frequency = float((1 - kept) * frequency / factor + kept * frequency);
    }
  }

  void scale_as_yarn() {
    if (model_.number(key("yarn_ext_factor"), 1) != 1) {
      fail("{} is not supported", model_.key_in_file(key("yarn_ext_factor")));
    }
    // To llama.cpp, a GGUF with no factor has a factor of 1.
    const double factor =
        model_.is_folder() || model_.number(key("factor"), 0) != 0 ? stretch() : 1;
    const auto width = double(2 * usual.size());
    const auto pair_that_turns = [&](const char* name, float usual_turns) {
      const double turns =
          model_.number(key(name), 0) == 0 ? usual_turns : model_.positive(key(name));
      return width * portable::log(original_length() / (turns * kTurn)) / (2 * log_base_);
    };
    double low = pair_that_turns("yarn_beta_fast", 32);
    double high = pair_that_turns("yarn_beta_slow", 1);
    if (model_.flag(key("yarn_truncate"), true)) {
      low = std::floor(low);
      high = std::ceil(high);
    }
    low = std::max(low, 0.0);
    high = std::min(high, width - 1);
    for (size_t i = 0; i < usual.size(); ++i) {
      const double slowed =
          std::clamp((double(i) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
      usual[i] = float(usual[i] / factor * slowed + usual[i] * (1 - slowed));
    }
    const double weight = model_.number(key("mscale"), 0);
    const double all_weight = model_.number(key("mscale_all_dim"), 0);
    const bool is_ratio = weight != 0 && all_weight != 0;
    magnitude = is_ratio ? yarn_magnitude(factor, weight) / yarn_magnitude(factor, all_weight)
                         : yarn_magnitude(factor);
    // llama.cpp does not read this key of a GGUF, where it may stand for config.json's attn_factor,
    // which means something else and which transformers does not read either.
    if (model_.is_folder()) magnitude = model_.number(key("yarn_attn_factor"), magnitude);
  }

  void scale_as_longrope() {
    when_long = divided("long_factor", "rope_factors_long");
    usual = divided("short_factor", "rope_factors_short");
    model_.recorder().set_long_after(original_length());
    if (!model_.is_folder()) return;  // a GGUF has the magnitude in attn_factor
    const double growth =
        stretch() <= 1 ? 0 : portable::log(stretch()) / portable::log(original_length());
    magnitude = model_.number(key("yarn_attn_factor"), std::sqrt(1 + growth));
  }

  Model& model_;
  std::string suffix_;
  double log_base_;
};

int turned_width(const Model& model, const RotaryOptions& options, int head_width) {
  if (options.width > 0) return options.width;
  const bool is_proportional =
      model.text("rope.scaling.type" + options.suffix, "") == "proportional";
  const double share =
      is_proportional
          ? 1
          : std::clamp(model.number("rope.partial_factor" + options.suffix, 1), 0.0, 2.0);
  return model.size("rope.dimension_count" + options.suffix, int(head_width * share));
}

void refuse_variants(const Model& model) {
  const auto refuse = [&](const char* key) { fail("{} is not supported", model.key_in_file(key)); };
  if (model.number("rope.scaling.alpha", 0) != 0) refuse("rope.scaling.alpha");
  if (model.has("attention.rope_pattern") &&
      std::ranges::count(model.integers("attention.rope_pattern"), 0) > 0) {
    refuse("attention.rope_pattern");
  }
}

}  // namespace

double yarn_magnitude(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * portable::log(factor) + 1;
}

Rotary rotary(Model& model, const RotaryOptions& options) {
  refuse_variants(model);
  const int head_width = options.head_width > 0 ? options.head_width
                         : model.has("attention.key_length")
                             ? model.size("attention.key_length")
                             : model.size("embedding_length") / model.size("attention.head_count");
  const int width = turned_width(model, options, head_width);
  if (width < 2 || width % 2 != 0 || width > head_width || head_width > kMaxHeadWidth) {
    fail("RoPE cannot turn {} columns of a head of size {}: it needs an even number that fits",
         width, head_width);
  }
  const float base = model.positive("rope.freq_base" + options.suffix, options.usual_base);
  Frequencies frequencies(model, options.suffix, width, base);
  const std::vector<float> unscaled = frequencies.usual;
  frequencies.scale();
  if (model.draft) {
    model.draft->settings["rope.dimension_count" + options.suffix] = int64_t{width};
    model.draft->settings["rope.freq_base" + options.suffix] = double{base};
    frequencies.write(*model.draft, unscaled);
  }

  const auto fill = [usual = frequencies.usual, when_long = frequencies.when_long,
                     offset = options.position_offset,
                     magnitude = options.magnitude ? *options.magnitude : frequencies.magnitude](
                        const TokenInput& input, std::span<float> out) {
    const std::vector<float>& chosen = input.is_long && !when_long.empty() ? when_long : usual;
    for (size_t i = 0; i < chosen.size(); ++i) {
      const auto [sin, cos] = portable::sin_cos(float(input.position + offset) * chosen[i]);
      out[i] = float(cos * magnitude);
      out[chosen.size() + i] = float(sin * magnitude);
    }
  };
  return {model.recorder().host_input(width, {fill}), {head_width, options.style}};
}

}  // namespace puna
