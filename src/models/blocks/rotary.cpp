#include "models/blocks/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/mapping/gguf_builder.h"

// The formulas are those of transformers' modeling_rope_utils.py.
namespace puna {
namespace {

constexpr int kMaxHeadWidth = 1 << 16;
constexpr double kTwoPi = 2 * std::numbers::pi;

// RoPE's inverse frequencies, and the factor on its cosines and sines.
class Frequencies {
 public:
  Frequencies(Model& model, const std::string& suffix, int width, double base)
      : inv_freq(width / 2), model_(model), suffix_(suffix), log_base_(portable::log(base)) {
    // Rounded to single precision at each step, as in transformers.
    for (size_t i = 0; i < inv_freq.size(); ++i) {
      inv_freq[i] = 1 / float(portable::exp(log_base_ * (float(2 * i) / float(width))));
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
      const double rotated =
          model_.number("rope.partial_factor" + suffix_, 1) * double(inv_freq.size());
      for (size_t i = 0; i < inv_freq.size(); ++i)
        inv_freq[i] = double(i + 1) <= rotated ? inv_freq[i] : 0;
    } else if (type == "llama3") {
      scale_as_llama3();
    } else if (type == "yarn") {
      scale_as_yarn();
    } else if (type != "none" && type != "default") {
      fail("RoPE scaling {} is not supported, only linear, llama3, yarn and longrope", quote(type));
    }
    // A GGUF holds Llama 3's scaling, and others, as a table of divisors.
    if (suffix_.empty() && model_["rope_freqs"].exists()) inv_freq = divided("", "rope_freqs");
    magnitude *= model_.number(key("attn_factor"), 1);
  }

  // Writes the scaling to a GGUF: as keys for linear and YaRN, and as divisors for the other kinds.
  void write(GgufBuilder& builder, const std::vector<float>& unscaled) const {
    const std::string type = model_.text(key("type"), "linear");
    const auto put_divisors = [&](const std::string& name, const std::vector<float>& scaled) {
      std::vector<float> divisors(scaled.size());
      std::ranges::transform(unscaled, scaled, divisors.begin(),
                             [](float a, float b) { return b == 0 ? 1e30F : a / b; });
      builder.put(name + ".weight", {std::ssize(scaled)}, std::move(divisors));
    };
    if (type == "linear" || !suffix_.empty()) return;
    builder.settings.erase(key("type"));
    builder.settings.erase(key("factor"));
    double implied = 1;
    if (type == "yarn") {
      builder.settings[key("type")] = type;
      builder.settings[key("factor")] = scale_factor();
      implied = yarn_magnitude(scale_factor());
    } else if (!inv_freq_long.empty()) {
      builder.settings[key("type")] = std::string("longrope");
      put_divisors("rope_factors_long", inv_freq_long);
      put_divisors("rope_factors_short", inv_freq);
    } else if (type == "llama3" || type == "proportional") {
      put_divisors("rope_freqs", inv_freq);
    }
    if (magnitude != implied) builder.settings[key("attn_factor")] = magnitude / implied;
  }

  std::vector<float> inv_freq;
  std::vector<float> inv_freq_long;  // LongRoPE's, for long contexts; else empty
  double magnitude = 1;

 private:
  std::string key(std::string_view name) const {
    return fmt::format("rope.scaling.{}{}", name, suffix_);
  }
  int original_length() const {
    return model_.size(key("original_context_length"), model_.size("context_length"));
  }
  double scale_factor() const {
    return model_.positive(key("factor"),
                           float(model_.size("context_length")) / float(original_length()));
  }

  std::vector<float> divided(std::string_view setting, const char* tensor) const {
    std::vector<float> result = inv_freq;
    if (model_.is_folder()) {
      const Metadata::Numbers divisors = model_.numbers(key(setting));
      if (divisors.size() != inv_freq.size()) {
        fail("{} has {} numbers, not {}", model_.key_in_file(key(setting)), divisors.size(),
             inv_freq.size());
      }
      std::ranges::transform(inv_freq, divisors, result.begin(),
                             [](float a, double b) { return float(a / b); });
    } else {
      std::ranges::transform(inv_freq, model_[tensor].vector(int(inv_freq.size())), result.begin(),
                             std::divides());
    }
    return result;
  }

  void scale_linearly() {
    // Early GGUF files use the second key, and some write 0 for no scaling.
    for (const std::string& name : {key("factor"), "rope.scale_linear" + suffix_}) {
      if (model_.number(name, 0) == 0) continue;
      for (float& frequency : inv_freq) frequency /= model_.positive(name);
      return;
    }
  }

  // Scales the wavelengths that exceed the original context, keeps short ones, and blends between.
  void scale_as_llama3() {
    const float factor = model_.positive(key("factor"));
    const float low = model_.positive(key("low_freq_factor"));
    const float high = model_.positive(key("high_freq_factor"));
    for (float& frequency : inv_freq) {
      const double rotations = double(original_length()) * frequency / kTwoPi;
      const double kept = rotations < low     ? 0
                          : rotations >= high ? 1
                                              : (rotations - low) / (high - low);
      frequency = float((1 - kept) * frequency / factor + kept * frequency);
    }
  }

  void scale_as_yarn() {
    if (model_.number(key("yarn_ext_factor"), 1) != 1) {
      fail("{} is not supported", model_.key_in_file(key("yarn_ext_factor")));
    }
    // To llama.cpp, a GGUF with no factor has a factor of 1.
    const double factor =
        model_.is_folder() || model_.number(key("factor"), 0) != 0 ? scale_factor() : 1;
    const auto width = double(2 * inv_freq.size());
    const auto correction_dim = [&](const char* name, float default_rotations) {
      const double rotations =
          model_.number(key(name), 0) == 0 ? default_rotations : model_.positive(key(name));
      return width * portable::log(original_length() / (rotations * kTwoPi)) / (2 * log_base_);
    };
    double low = correction_dim("yarn_beta_fast", 32);
    double high = correction_dim("yarn_beta_slow", 1);
    if (model_.flag(key("yarn_truncate"), true)) {
      low = std::floor(low);
      high = std::ceil(high);
    }
    low = std::max(low, 0.0);
    high = std::min(high, width - 1);
    for (size_t i = 0; i < inv_freq.size(); ++i) {
      const double slowed =
          std::clamp((double(i) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
      inv_freq[i] = float(inv_freq[i] / factor * slowed + inv_freq[i] * (1 - slowed));
    }
    const double weight = model_.number(key("mscale"), 0);
    const double all_weight = model_.number(key("mscale_all_dim"), 0);
    const bool is_ratio = weight != 0 && all_weight != 0;
    magnitude = is_ratio ? yarn_magnitude(factor, weight) / yarn_magnitude(factor, all_weight)
                         : yarn_magnitude(factor);
    // Ignore this key in a GGUF, as llama.cpp does: converters may fill it from config.json's
    // attn_factor, which means something else.
    if (model_.is_folder()) magnitude = model_.number(key("yarn_attn_factor"), magnitude);
  }

  void scale_as_longrope() {
    inv_freq_long = divided("long_factor", "rope_factors_long");
    inv_freq = divided("short_factor", "rope_factors_short");
    model_.recorder().set_long_after(original_length());
    if (!model_.is_folder()) return;  // a GGUF has the magnitude in attn_factor
    const double growth =
        scale_factor() <= 1 ? 0 : portable::log(scale_factor()) / portable::log(original_length());
    magnitude = model_.number(key("yarn_attn_factor"), std::sqrt(1 + growth));
  }

  Model& model_;
  std::string suffix_;
  double log_base_;
};

int rotary_width(const Model& model, const RotaryOptions& options, int head_width) {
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
  const int width = rotary_width(model, options, head_width);
  if (width < 2 || width % 2 != 0 || width > head_width || head_width > kMaxHeadWidth) {
    fail("RoPE cannot turn {} columns of a head of size {}: it needs an even number that fits",
         width, head_width);
  }
  const float base = model.positive("rope.freq_base" + options.suffix, 10000);
  Frequencies frequencies(model, options.suffix, width, base);
  const std::vector<float> unscaled = frequencies.inv_freq;
  frequencies.scale();
  if (model.builder) {
    model.builder->settings["rope.dimension_count" + options.suffix] = int64_t{width};
    model.builder->settings["rope.freq_base" + options.suffix] = double{base};
    frequencies.write(*model.builder, unscaled);
  }

  const auto fill = [inv_freq = frequencies.inv_freq, inv_freq_long = frequencies.inv_freq_long,
                     offset = options.position_offset,
                     magnitude = options.magnitude ? *options.magnitude : frequencies.magnitude](
                        const TokenInput& input, std::span<float> out) {
    const std::vector<float>& chosen =
        input.is_long && !inv_freq_long.empty() ? inv_freq_long : inv_freq;
    for (size_t i = 0; i < chosen.size(); ++i) {
      const auto [sin, cos] = portable::sin_cos(float(input.position + offset) * chosen[i]);
      out[i] = float(cos * magnitude);
      out[chosen.size() + i] = float(sin * magnitude);
    }
  };
  return {model.recorder().host_input(width, {fill}), {head_width, options.style}};
}

}  // namespace puna
