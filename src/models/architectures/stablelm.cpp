// StableLM: Llama's layers with layer norms and partial RoPE. The 12B runs its blocks side by side.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::stablelm {
namespace {

// QK-norm with a gain for each head. A folder stores each head's gain as a separate tensor.
Value norm_heads(const Layer& l, Value x, std::string_view name, int head_width) {
  if (!l.model.is_folder()) return layer_norm(x, l[name], head_width);
  std::vector<float> gains;
  for (int head = 0; head < x.width() / head_width; ++head) {
    const std::vector<float> gain = Parameter(l.model, name, l.prefix, head).vector(head_width);
    gains.insert(gains.end(), gain.begin(), gain.end());
  }
  return norm(x, {Norm::Kind::layer, head_width, layer_norm_epsilon(l.model), std::move(gains)});
}

void record(Model& m) {
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    ClassicAttention options{rope};
    if (m.flag("attention.qk_norm", l["attn_q_norm"].exists())) {
      options.qk_norm = std::bind_front(norm_heads, l);
    }
    Value normed = layer_norm(x, l["attn_norm"]);
    x += classic_attention(l, normed, options);
    // A GGUF's use_parallel_residual may be true for any model, so there the tensors decide.
    if (!m.flag("parallel_blocks", !l["ffn_norm"].exists())) normed = layer_norm(x, l["ffn_norm"]);
    x += gated_ffn(l, normed);
  }
  m.output(lm_head(m, layer_norm(x, m["output_norm"])));
}

void map_stablelm(FolderMapping& mapping) {
  map_decoder(mapping, 4096);
  mapping.map_keys({
      {"attention.layer_norm_epsilon", "layer_norm_eps", 1e-5},
      {"attention.qk_norm", "qk_layernorm", false},
      {"parallel_blocks", "use_parallel_residual", false},
  });
  mapping.settings.set("rope.partial_factor", 0.25);
  mapping.map_tensors({{"attn_q_norm", "self_attn.q_layernorm.norms.{}"},
                       {"attn_k_norm", "self_attn.k_layernorm.norms.{}"}});
  mapping.biased = {"attn_norm", "ffn_norm", "output_norm"};
  mapping.bias_if("use_qkv_bias", false, {"attn_q", "attn_k", "attn_v"});
}

void amend(Model& /*m*/, GgufBuilder& builder) {
  builder.settings["use_parallel_residual"] = builder.settings.at("parallel_blocks");
}

}  // namespace

Architectures list() { return {{"stablelm", record, {{"stablelm", map_stablelm}}, {amend}}}; }

}  // namespace puna::architectures::stablelm
