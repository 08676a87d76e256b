#include "models/blocks/attention.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/blocks/norms.h"

namespace puna {
namespace {

int window_of(const Layer& layer, int64_t period) {
  const Model& model = layer.model;
  if (model.integer("attention.sliding_window", 0) == 0) return 0;
  bool slides = layer.index >= model.integer("attention.first_sliding_layer", 0);
  constexpr const char* kPattern = "attention.sliding_window_pattern";  // flags, or a period
  if (model.has(kPattern) && (model.is_folder() || model.integers(kPattern).size() > 1)) {
    slides = layer.integer(kPattern) != 0;
  } else if (period = model.integer(kPattern, period); period > 0) {
    slides = layer.index % period < period - 1;
  }
  return slides ? model.size("attention.sliding_window") : 0;
}

}  // namespace

Heads heads_of(const Layer& layer, int period) {
  const Model& model = layer.model;
  const int queries = layer.size("attention.head_count");
  const int key_width =
      model.size("attention.key_length", std::max(1, model.size("embedding_length") / queries));
  const CacheShape cache{layer.size("attention.head_count_kv", queries), key_width,
                         model.size("attention.value_length", key_width), window_of(layer, period)};
  if (queries % cache.heads != 0) {
    fail("{} is {}, which does not divide the {} query heads",
         model.key_in_file("attention.head_count_kv"), cache.heads, queries);
  }
  return {queries, cache};
}

Qkv project_qkv(const Layer& layer, Value x, const Heads& heads) {
  const std::array rows = {heads.query_width(), heads.key_width(), heads.value_width()};
  const std::array parts = {layer["attn_q"], layer["attn_k"], layer["attn_v"]};
  if (!layer["attn_qkv"].exists()) {
    return {linear(x, parts[0].weights(rows[0], x.width())),
            linear(x, parts[1].weights(rows[1], x.width())),
            linear(x, parts[2].weights(rows[2], x.width()))};
  }
  Weights fused = layer["attn_qkv"].weights(rows[0] + rows[1] + rows[2], x.width());
  if (fused.bias.empty() && !parts[0].bias(rows[0]).empty()) {
    for (size_t i = 0; i < 3; ++i) {
      std::vector<float> bias = parts[i].bias(rows[i]);
      bias.resize(rows[i]);
      fused.bias.insert(fused.bias.end(), bias.begin(), bias.end());
    }
  }
  const Value all = linear(x, std::move(fused));
  return {all.columns(0, rows[0]), all.columns(rows[0], rows[1]),
          all.columns(rows[0] + rows[1], rows[2])};
}

Qkv project_interleaved_qkv(const Layer& layer, Value x, const Heads& heads, int groups) {
  if (heads.cache.heads % groups != 0) {
    fail("{} key heads do not form {} groups", heads.cache.heads, groups);
  }
  const int queries = heads.query_width() / groups;
  const int keys = heads.key_width() / groups;
  const int group = queries + keys + heads.value_width() / groups;
  const Value all = linear(x, layer["attn_qkv"].weights(times(group, groups), x.width()));
  return {head_columns(all, group, 0, queries), head_columns(all, group, queries, keys),
          head_columns(all, group, queries + keys, group - queries - keys)};
}

Value self_attend(const Qkv& qkv, const Heads& heads, Attend settings,
                  std::optional<Value> blocks) {
  settings.cache = qkv.keys.recorder->add_cache(heads.cache);
  if (settings.scale == 0) settings.scale = float(1 / std::sqrt(double(heads.cache.key_width)));
  cache_write(settings.cache, qkv.keys, qkv.values);
  return attend(qkv.queries, std::move(settings), blocks);
}

Projection attention_output(const Layer& layer, Value mixed) {
  return linear(mixed,
                layer["attn_output"].weights(layer.model.size("embedding_length"), mixed.width()));
}

Projection attention(const Layer& layer, Value x, const Rotary& rotary,
                     const AttentionOptions& options) {
  const Heads heads = heads_of(layer, options.window_period);
  Qkv qkv = project_qkv(layer, x, heads);
  if (options.qk_norm) {
    qkv.queries = rms_norm(qkv.queries, layer["attn_q_norm"], heads.cache.key_width);
    qkv.keys = rms_norm(qkv.keys, layer["attn_k_norm"], heads.cache.key_width);
  }
  Attend settings = options.attend;
  if (!layer.model.flag("attention.causal", true)) {
    if (layer.model.purpose() == Purpose::generation || heads.cache.window > 0) {
      fail("{} is false, so this model can only embed, and only without a window",
           layer.model.key_in_file("attention.causal"));
    }
    settings.sees = Attend::Sees::all;
  }
  return attention_output(
      layer, self_attend({rotary(qkv.queries), rotary(qkv.keys), qkv.values}, heads, settings));
}

void require_causal(const Model& model, std::string_view complaint) {
  if (model.flag("attention.causal", true)) return;
  fail("{} {}", model.key_in_file("attention.causal"), complaint);
}

std::vector<float> alibi_slopes(int heads, double max_bias) {
  const auto base = int(std::bit_floor(unsigned(heads)));
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) {
    const double steps = head < base ? head + 1 : head - base + 0.5;
    slopes[head] = float(portable::exp(-std::numbers::ln2 * max_bias * steps / base));
  }
  return slopes;
}

}  // namespace puna
