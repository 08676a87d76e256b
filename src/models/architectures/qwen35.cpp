// Qwen3-Next and Qwen3.5: Gated DeltaNet with some gated attention, with or without experts. Text
// has one position on all axes, so their multimodal RoPE is the usual one.
#include "models/architecture.h"
#include "models/qwen_hybrid.h"

namespace puna::architectures {
namespace {

using namespace qwen_hybrid;

template <bool kGgufReordersHeads>
void record(Model& m) {
  m.ignore("mtp.");
  Value x = embed(m);
  const Rotary rope = rotary(m);
  const DeltaNetOptions delta{.keys_alternate = kGgufReordersHeads && !m.is_folder()};
  for (const Layer& l : m.layers()) {
    Value normed = rms_norm(x, l["attn_norm"]);
    x += is_recurrent(l) ? gated_delta_net(l, normed, delta) : gated_attention(l, normed, rope);
    normed = rms_norm(x, l["post_attention_norm"]);
    if (l["ffn_gate_inp"].exists()) {
      x += experts_and_shared(l, normed);
    } else {
      x += gated_ffn(l, normed);
    }
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map_next(FolderMapping& mapping) { map_hybrid(mapping, 48); }

void map_dense(FolderMapping& mapping) {
  map_hybrid(mapping, 32);
  mapping.settings.set("embedding_length", int64_t{4096});
  mapping.settings.set("feed_forward_length", int64_t{12288});
  mapping.settings.set("attention.head_count_kv", int64_t{4});
}

void map_moe(FolderMapping& mapping) {
  map_hybrid(mapping, 40);
  mapping.settings.set("expert_count", int64_t{256});
  mapping.settings.set("expert_used_count", int64_t{8});
  mapping.keys.erase("expert_weights_norm");  // this model has no such setting: it always does
}

}  // namespace

Architectures qwen35() {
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

}  // namespace puna::architectures
