// Persimmon: layer norms on each query and key head, partial RoPE, and a squared ReLU.
#include "base/error.h"
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::persimmon {
namespace {

Projection ffn(const Layer& l, Value x) {
  if (l.model.text("activation", "relu2") != "relu2") return plain_ffn(l, x);
  const int width = l.size("feed_forward_length");
  const Value hidden = apply(Function::relu, linear(x, l["ffn_up"].weights(width, x.width())));
  return linear(hidden * hidden, l["ffn_down"].weights(x.width(), width));
}

void record(Model& m) {
  if (!m.is_folder()) fail("persimmon GGUF files are not supported; use the model's folder");
  Value x = embed(m);
  ClassicAttention options{rotary(m)};
  for (const Layer& l : m.layers()) {
    if (m.flag("attention.qk_norm", true)) {
      options.qk_norm = [&](Value heads, std::string_view gain, int head_width) {
        return layer_norm(heads, l[gain], head_width);
      };
    }
    x += classic_attention(l, layer_norm(x, l["attn_norm"]), options);
    x += ffn(l, layer_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_persimmon(FolderMapping& mapping) {
  map_decoder(mapping, 16384);
  mapping.keys.erase("attention.head_count_kv");
  mapping.map_keys({{"attention.layer_norm_epsilon", "layer_norm_eps", 1e-5},
                    {"attention.qk_norm", "qk_layernorm"}});
  mapping.settings.set("attention.interleaved", true);
  mapping.settings.set("rope.partial_factor", 0.5);
  mapping.map_tensors({
      {"output_norm", "final_layernorm"},
      {"attn_qkv", "self_attn.query_key_value"},
      {"attn_q_norm", "self_attn.q_layernorm"},
      {"attn_k_norm", "self_attn.k_layernorm"},
      {"attn_output", "self_attn.dense"},
      {"ffn_up", "mlp.dense_h_to_4h"},
      {"ffn_down", "mlp.dense_4h_to_h"},
  });
  mapping.biased = {"attn_norm", "attn_qkv", "attn_q_norm", "attn_k_norm", "attn_output",
                    "ffn_norm",  "ffn_up",   "ffn_down",    "output_norm"};
}

void amend(Model& /*m*/, GgufBuilder& /*builder*/) { refuse_for_gguf("a persimmon model"); }

}  // namespace

Architectures list() { return {{"persimmon", record, {{"persimmon", map_persimmon}}, {amend}}}; }

}  // namespace puna::architectures::persimmon
