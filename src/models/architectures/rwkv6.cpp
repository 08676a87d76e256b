// RWKV-6 (Peng et al., 2024); and Qwen2 with its attention replaced by a variant of RWKV-6's.
#include <array>
#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::rwkv6 {
namespace {

// The previous token's row minus this token's.
Value token_shift(Value x) {
  return causal_conv(x, {std::vector(x.width(), 1.0F), std::vector(x.width(), -1.0F)});
}

Value project(const Layer& l, const char* name, Value x, int rows) {
  return linear(x, l[name].weights(rows, x.width()));
}

// The inputs of the decay, key, value, receptance and gate: each its own blend of the two tokens.
std::array<Value, 5> blend_tokens(const Layer& l, Value x) {
  const int width = x.width();
  const int rank = l.size("time_mix_extra_dim");
  const Value shift = token_shift(x);
  const Value low =
      project(l, "time_mix_w1", x + shift * l["time_mix_lerp_x"].vector(width), 5 * rank);
  std::vector<Weights> ups = l["time_mix_w2"].bank(5, width, rank);
  if (l["time_mix_lerp_fused"].exists()) {
    const std::vector<float> all = l["time_mix_lerp_fused"].values({5, width});
    for (size_t i = 0; i < 5; ++i) ups[i].bias.assign(&all[i * width], &all[i * width] + width);
  } else {
    for (size_t i = 0; i < 5; ++i) {
      ups[i].bias = l[std::string("time_mix_lerp_") + "wkvrg"[i]].vector(width);
    }
  }
  const Value shares = grouped_linear(apply(Function::tanh, low), std::move(ups));
  std::array<Value, 5> blends;
  for (int i = 0; i < 5; ++i) blends[i] = x + shift * shares.columns(i * width, width);
  return blends;
}

struct TimeMix {
  int heads, head_width;
  Value receptance, keys, values, decays, gate;
};

TimeMix project_time_mix(const Layer& l, Value x) {
  const int width = x.width();
  const int head_width = l.size("wkv.head_size");
  const int heads = width / head_width;
  constexpr const char* kKeyHeads = "attention.head_count_kv";
  const int key_heads = l.integer(kKeyHeads, 0) == 0 ? heads : l.size(kKeyHeads);
  if (width % head_width != 0 || heads % key_heads != 0) {
    fail("{} and {} do not divide a width of {} into heads", l.model.key_in_file("wkv.head_size"),
         l.model.key_in_file(kKeyHeads), width);
  }
  const auto for_each_head = [&](const char* name, Value input) {
    return repeat(project(l, name, input, key_heads * head_width), head_width, heads / key_heads);
  };
  const auto [w, k, v, r, g] = blend_tokens(l, x);
  const Value low = project(l, "time_mix_decay_w1", w, l.size("time_decay_extra_dim"));
  const Value log_rates = linear(
      apply(Function::tanh, low),
      {l["time_mix_decay_w2"].matrix(width, low.width()), l["time_mix_decay"].vector(width)});
  return {heads,
          head_width,
          project(l, "time_mix_receptance", r, width),
          for_each_head("time_mix_key", k),
          for_each_head("time_mix_value", v),
          apply(Function::exp, apply(Function::exp, log_rates) * -1.0F),
          project(l, "time_mix_gate", g, width)};
}

Value time_mix(const Layer& l, Value x) {
  const auto [heads, head_width, r, k, v, decays, gate] = project_time_mix(l, x);
  Value y = scan({.heads = heads, .reads_first = true}, r, k, v, decays);
  // A token sees itself through a weight of its own, and not through the state.
  const Value bonus =
      group_sum(r * k * l["time_mix_first"].values({heads, head_width}), head_width);
  y += v * repeat(bonus, 1, head_width);
  const Parameter gain = l["time_mix_ln"];
  y = norm(y,
           {Norm::Kind::layer, head_width, 64e-5F, gain.vector(x.width()), gain.bias(x.width())});
  return project(l, "time_mix_output", y * apply(Function::silu, gate), x.width());
}

Value channel_mix(const Layer& l, Value x) {
  const Value shift = token_shift(x);
  const auto blend = [&](const char* name) { return x + shift * l[name].vector(x.width()); };
  const Value hidden = apply(
      Function::relu,
      project(l, "channel_mix_key", blend("channel_mix_lerp_k"), l.size("feed_forward_length")));
  const Value gate = apply(Function::sigmoid, project(l, "channel_mix_receptance",
                                                      blend("channel_mix_lerp_r"), x.width()));
  return gate * project(l, "channel_mix_value", hidden * hidden, x.width());
}

void record_rwkv(Model& m) {
  Value x = layer_norm(embed(m), m["token_embd_norm"]);
  // The file's later weights are halved to match, which keeps half precision from overflowing.
  const int64_t halve_every = m.integer("rescale_every_n_layers", 0);
  for (const Layer& l : m.layers()) {
    x += time_mix(l, layer_norm(x, l["attn_norm"]));
    x += channel_mix(l, layer_norm(x, l["attn_norm_2"]));
    if (halve_every > 0 && (l.index + 1) % halve_every == 0) x = x * 0.5F;
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

Value gated_linear_attention(const Layer& l, Value x) {
  const auto [heads, head_width, r, k, v, decays, gate] = project_time_mix(l, x);
  const Value queries = r * float(1 / std::sqrt(double(head_width)));
  const Value y = scan({.heads = heads}, queries, k - k * decays, v, decays);
  return project(l, "time_mix_output", y * apply(Function::sigmoid, gate), x.width());
}

void record_qwen(Model& m) {
  Value x = embed(m);
  for (const Layer& l : m.layers()) {
    x += gated_linear_attention(l, rms_norm(x, l["attn_norm"]));
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

}  // namespace

Architectures list() { return {{"rwkv6", record_rwkv}, {"rwkv6qwen2", record_qwen}}; }

}  // namespace puna::architectures::rwkv6
