// MiniCPM3: latent attention, with the scales of the maximal update parametrisation.
#include <cmath>

#include "models/architecture.h"
#include "models/blocks/blocks.h"
#include "models/blocks/latent_attention.h"

namespace puna::architectures::minicpm3 {
namespace {

// A GGUF holds none of the three scales, so it has those of MiniCPM3-4B.
void record(Model& m) {
  Value x = embed(m, m.positive("scale_emb", 12));
  const LatentAttention attention(m, RopeStyle::halves);
  const float root_depth = std::sqrt(float(m.size("block_count")));
  const float residual = m.positive("scale_depth", m.is_folder() ? root_depth : 1.4F) / root_depth;
  for (const Layer& l : m.layers()) {
    x += attention(l, rms_norm(x, l["attn_norm"])) * residual;
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"])) * residual;
  }
  const float scale =
      float(m.size("dim_model_base", m.is_folder() ? x.width() : 256)) / float(x.width());
  m.output(lm_head(m, rms_norm(x, m["output_norm"]), [&](Value logits) { return logits * scale; }));
}

void map(FolderMapping& mapping) {
  map_decoder(mapping, 32768);
  map_latent_attention(mapping);
  // A scale that config.json gives as null does nothing.
  for (const char* key : {"scale_emb", "scale_depth", "dim_model_base"}) mapping.keys[key] = key;
  mapping.set_defaults({{"scale_depth", 1.4},
                        {"dim_model_base", 256},
                        {"tied_output", true},
                        {"attention.layer_norm_rms_epsilon", 1e-5},
                        {"attention.q_lora_rank", 768},
                        {"attention.kv_lora_rank", 256},
                        {"attention.nope_length", 64},
                        {"rope.dimension_count", 32}});
  mapping.bias_if("mlp_bias", false, {"ffn_gate", "ffn_up", "ffn_down"});
}

}  // namespace

Architectures list() {
  return {{"minicpm3", record, {{"minicpm3", map}}, {amend_latent_attention}}};
}

}  // namespace puna::architectures::minicpm3
