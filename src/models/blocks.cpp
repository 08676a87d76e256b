#include "models/blocks.h"

#include <array>
#include <cmath>

#include "base/error.h"

namespace puna {
namespace {

bool is_tied(Model& model) { return model.flag("tied_output", true); }

// A file with tied weights may keep them under either name.
Tensor embedding_table(Model& model) {
  const bool only_output =
      is_tied(model) && !model["token_embd"].exists() && model["output"].exists();
  const Parameter table = model[only_output ? "output" : "token_embd"];
  // Tools that edit a GGUF's vocabulary leave vocab_size stale, so there the tensor decides.
  const int rows = table.rows().value_or(1);
  return table.matrix(model.is_folder() ? model.size("vocab_size", rows) : rows,
                      model.size("embedding_length"));
}

float norm_epsilon(const Model& model) {
  return model.positive("attention.layer_norm_rms_epsilon");
}

int window_of(const Layer& layer) {
  const Model& model = layer.model;
  if (model.integer("attention.sliding_window", 0) == 0) return 0;
  bool slides = layer.index >= model.integer("attention.first_sliding_layer", 0);
  if (model.has("attention.sliding_window_pattern")) {
    const Metadata::Integers pattern = model.integers("attention.sliding_window_pattern");
    if (std::ssize(pattern) != model.size("block_count")) {
      fail("the model has {} layers, but lists a kind of attention for {}",
           model.size("block_count"), pattern.size());
    }
    slides = pattern[layer.index] != 0;
  }
  return slides ? model.size("attention.sliding_window") : 0;
}

int total_width(int heads, int head_width) {
  if (int64_t{heads} * head_width > 1 << 28)
    fail("{} heads of size {} are impossible", heads, head_width);
  return heads * head_width;
}

// The query, key and value weights, which a GGUF may hold as one matrix.
std::array<Weights, 3> qkv_weights(const Layer& layer, std::array<int, 3> rows, int columns) {
  const std::array parts = {layer["attn_q"], layer["attn_k"], layer["attn_v"]};
  std::array<Weights, 3> weights;
  if (!layer["attn_qkv"].exists()) {
    for (size_t i = 0; i < 3; ++i) weights[i] = parts[i].weights(rows[i], columns);
    return weights;
  }
  const Weights fused = layer["attn_qkv"].weights(rows[0] + rows[1] + rows[2], columns);
  for (int i = 0, first = 0; i < 3; first += rows[i++]) {
    weights[i].matrix = fused.matrix.slice_rows(first, rows[i]);
    weights[i].bias = fused.bias.empty() ? parts[i].bias(rows[i])
                                         : std::vector(fused.bias.begin() + first,
                                                       fused.bias.begin() + first + rows[i]);
  }
  return weights;
}

}  // namespace

Value embed(Model& model) { return model.recorder().gather(embedding_table(model)); }

Value rms_norm(Value x, const Parameter& gain) {
  return rms_norm(x, gain.vector(x.width()), norm_epsilon(gain.model()));
}

Projection attention(const Layer& layer, Value x, const Rotary& rotary, AttentionOptions options) {
  Model& model = layer.model;
  if (!model.flag("attention.causal", true)) {
    fail("{} is false, and attention in both directions is not supported yet",
         model.key_in_file("attention.causal"));
  }
  const int heads = model.size("attention.head_count");
  const int key_width = rotary.rope.head_width;
  const CacheShape shape{model.size("attention.head_count_kv", heads), key_width,
                         model.size("attention.value_length", key_width)};
  if (heads % shape.heads != 0) {
    fail("{} is {}, which does not divide the {} query heads",
         model.key_in_file("attention.head_count_kv"), shape.heads, heads);
  }

  auto [query_weights, key_weights, value_weights] =
      qkv_weights(layer,
                  {total_width(heads, key_width), total_width(shape.heads, key_width),
                   total_width(shape.heads, shape.value_width)},
                  x.width());
  Weights output = layer["attn_output"].weights(x.width(), total_width(heads, shape.value_width));
  Value queries = linear(x, std::move(query_weights));
  Value keys = linear(x, std::move(key_weights));
  const Value values = linear(x, std::move(value_weights));
  if (options.qk_norm) {
    queries = rms_norm(queries, layer["attn_q_norm"].vector(key_width), norm_epsilon(model));
    keys = rms_norm(keys, layer["attn_k_norm"].vector(key_width), norm_epsilon(model));
  }
  queries = rotary(queries);
  const int cache = model.recorder().add_cache(shape);
  cache_write(cache, rotary(keys), values);
  const Attend settings{cache, float(1 / std::sqrt(double(key_width))), window_of(layer)};
  return linear(attend(queries, settings), std::move(output));
}

Projection gated_ffn(const Layer& layer, Value x) {
  const int width = layer.model.size("feed_forward_length");
  Weights gate = layer["ffn_gate"].weights(width, x.width());
  const Value hidden = gated_linear(x, std::move(gate), layer["ffn_up"].weights(width, x.width()));
  return linear(hidden, layer["ffn_down"].weights(x.width(), width));
}

Value lm_head(Model& model, Value x) {
  Tensor table = embedding_table(model);
  const Parameter output = model["output"];
  if (output.exists() || !is_tied(model)) table = output.matrix(table.rows(), x.width());
  return linear(x, {table, output.bias(table.rows())});
}

}  // namespace puna
