#include "models/rotary.h"

#include <algorithm>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

constexpr int kMaxHeadWidth = 1 << 16;

void scale_linearly(const Model& model, std::vector<float>& frequencies) {
  // Early GGUF files use the second key, and some write 0 for no scaling.
  for (const char* key : {"rope.scaling.factor", "rope.scale_linear"}) {
    if (model.number(key, 0) == 0) continue;
    for (float& frequency : frequencies) frequency /= model.positive(key);
    return;
  }
}

// Slows the waves that are longer than the original context, and blends those in between.
void scale_as_llama3(const Model& model, std::vector<float>& frequencies) {
  const float factor = model.positive("rope.scaling.factor");
  const float low = model.positive("rope.scaling.low_freq_factor");
  const float high = model.positive("rope.scaling.high_freq_factor");
  const int original =
      model.size("rope.scaling.original_context_length", model.size("context_length"));
  for (float& frequency : frequencies) {
    const double turns = double(original) * frequency / (2 * std::numbers::pi);
    const double kept = turns < low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    frequency = float((1 - kept) * frequency / factor + kept * frequency);
  }
}

void scale(Model& model, std::vector<float>& frequencies) {
  const std::string type = model.text("rope.scaling.type", "linear");
  if (type == "linear") {
    scale_linearly(model, frequencies);
  } else if (type == "llama3") {
    scale_as_llama3(model, frequencies);
  } else if (type != "none" && type != "default") {
    fail("RoPE scaling {} is not supported yet, only linear and llama3", quote(type));
  }
  // A GGUF holds Llama 3's scaling as a table of divisors.
  if (const Parameter table = model["rope_freqs"]; table.exists()) {
    const std::vector<float> divisors = table.vector(int(frequencies.size()));
    std::ranges::transform(frequencies, divisors, frequencies.begin(), std::divides());
  }
}

void refuse_variants(const Model& model) {
  const auto refuse = [&](const char* key) {
    fail("{} is not supported yet", model.key_in_file(key));
  };
  if (model.number("rope.scaling.attn_factor", 1) != 1) refuse("rope.scaling.attn_factor");
  if (model.number("rope.scaling.alpha", 0) != 0) refuse("rope.scaling.alpha");
  if (model.has("attention.rope_pattern") &&
      std::ranges::count(model.integers("attention.rope_pattern"), 0) > 0) {
    refuse("attention.rope_pattern");
  }
}

}  // namespace

Rotary rotary(Model& model, RopeStyle style) {
  refuse_variants(model);
  const int head_width = model.size(
      "attention.key_length", model.size("embedding_length") / model.size("attention.head_count"));
  const int width = model.size("rope.dimension_count", head_width);
  if (width < 2 || width % 2 != 0 || width > head_width || head_width > kMaxHeadWidth) {
    fail("RoPE cannot turn {} columns of a head of size {}: it needs an even number that fits",
         width, head_width);
  }
  // Rounded to single precision at each step, as in transformers.
  const double log_base = portable::log(model.positive("rope.freq_base", 10000));
  std::vector<float> frequencies(width / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = 1 / float(portable::exp(log_base * (float(2 * i) / float(width))));
  }
  scale(model, frequencies);
  return {model.recorder().rope_angles(std::move(frequencies)), {head_width, style}};
}

}  // namespace puna
