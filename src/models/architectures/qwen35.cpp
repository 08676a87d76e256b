// Qwen3-Next and Qwen3.5: Gated DeltaNet with some gated attention, dense or MoE. Text has the same
// position on every axis, so their M-RoPE reduces to plain RoPE.
#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/families/qwen_hybrid.h"
#include "models/mapping/gguf_builder.h"

namespace puna::architectures::qwen35 {
namespace {

using namespace qwen_hybrid;

void add_feed_forward(const Layer& l, Value& x) {
  const Value normed = rms_norm(x, l["post_attention_norm"]);
  if (l["ffn_gate_inp"].exists()) {
    x += experts_and_shared(l, normed);
  } else {
    x += gated_ffn(l, normed);
  }
}

// The MTP (multi-token prediction) head: one more attention layer, which takes a token and the
// hidden state before it, and drafts the next token. The main entry fills the head's KV cache and
// keeps that hidden state, so prefix sharing and saved state cover both.
class MtpHead {
 public:
  MtpHead(Model& m, int layers)
      : m_(m),
        layer_{m, layers - 1, m.is_folder() ? "mtp.layers.0." : fmt::format("blk.{}.", layers)},
        own_{m, layers - 1, m.is_folder() ? "mtp." : layer_.prefix},
        is_used_(m.recorder().options().wants_draft_entry && m.purpose() == Purpose::generation &&
                 own_["nextn.eh_proj"].exists()) {
    if (!is_used_) return;
    m.recorder().add_state(m.size("embedding_length"));
    if (m.builder == nullptr) return;
    const std::string in_gguf = fmt::format("blk.{}.", layers);
    m.builder->mtp_layers = 1;
    m.builder->mtp_prefixes = {{layer_.prefix, in_gguf}, {own_.prefix, in_gguf}};
  }

  // Records the main entry's share: writes the head's keys and values for these tokens.
  void follow(Value embedded, Value hidden, const Rotary& rope) {
    if (!is_used_) return;
    const size_t width = hidden.width();
    const CausalConv delay{{std::vector(width, 1.0F), std::vector(width, 0.0F)}};
    const Value x = join(embedded, m_.recorder().record(delay, {hidden}, hidden.width()));
    const GatedQkv parts = gated_qkv(layer_, rms_norm(x, layer_["attn_norm"]), rope);
    cache_ = m_.recorder().add_cache(parts.heads.cache);
    cache_write(cache_, parts.qkv.keys, parts.qkv.values);
  }

  void record_entry() {
    if (!is_used_) return;
    const Value embedded = embed_token(m_);
    Value x = join(embedded, m_.recorder().embedding_input(embedded.width()));
    const auto [qkv, gate, heads] = gated_qkv(layer_, rms_norm(x, layer_["attn_norm"]), rotary(m_));
    cache_write(cache_, qkv.keys, qkv.values);
    const auto scale = float(m_.number("attention.scale", 1 / std::sqrt(heads.cache.key_width)));
    x += attention_output(layer_, attend(qkv.queries, {cache_, scale}) * gate);
    add_feed_forward(layer_, x);
    const Parameter last_norm = own_["nextn.shared_head_norm"];
    const Value hidden = rms_norm(x, last_norm.exists() ? last_norm : m_["output_norm"]);
    m_.recorder().end_entry(Role::draft, concat({lm_head(m_, hidden), hidden}));
  }

 private:
  Value join(Value embedded, Value hidden) const {
    return linear(
        concat({rms_norm(embedded, own_["nextn.enorm"]), rms_norm(hidden, own_["nextn.hnorm"])}),
        own_["nextn.eh_proj"].weights(hidden.width(), 2 * hidden.width()));
  }

  Model& m_;
  Layer layer_;
  Layer own_;
  bool is_used_;
  int cache_ = 0;
};

template <bool kGgufReordersHeads>
void record(Model& m) {
  m.ignore("mtp.");
  const std::vector<Layer> layers = m.layers();
  MtpHead head(m, int(layers.size()));
  const Value embedded = embed(m);
  Value x = embedded;
  const Rotary rope = rotary(m);
  const DeltaNetOptions delta{.keys_alternate = kGgufReordersHeads && !m.is_folder()};
  for (const Layer& l : layers) {
    const Value normed = rms_norm(x, l["attn_norm"]);
    x += is_recurrent(l) ? gated_delta_net(l, normed, delta) : gated_attention(l, normed, rope);
    add_feed_forward(l, x);
  }
  x = rms_norm(x, m["output_norm"]);
  head.follow(embedded, x, rope);
  m.output(lm_head(m, x));
  head.record_entry();
}

void map_next(FolderMapping& mapping) { map_hybrid(mapping, 48); }

void map_dense(FolderMapping& mapping) {
  map_hybrid(mapping, 32);
  mapping.settings.set("embedding_length", 4096);
  mapping.settings.set("feed_forward_length", 12288);
  mapping.settings.set("attention.head_count_kv", 4);
}

void map_moe(FolderMapping& mapping) {
  map_hybrid(mapping, 40);
  mapping.settings.set("expert_count", 256);
  mapping.settings.set("expert_used_count", 8);
  mapping.keys.erase("expert_weights_norm");  // this model always normalises the weights
}

}  // namespace

Architectures list() {
  return {
      {"qwen3next", record<false>, {{"qwen3_next", map_next}}, {amend_hybrid, ungrouped_layout}},
      {"qwen35",
       record<true>,
       {{"qwen3_5", map_dense}, {"qwen3_5_text", map_dense}},
       {amend_hybrid, alternating_layout}},
      {"qwen35moe",
       record<true>,
       {{"qwen3_5_moe", map_moe}, {"qwen3_5_moe_text", map_moe}},
       {amend_hybrid, alternating_layout}}};
}

}  // namespace puna::architectures::qwen35
