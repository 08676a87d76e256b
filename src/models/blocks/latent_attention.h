#pragma once

#include "models/blocks/rotary.h"
#include "models/model.h"

namespace puna {

// MLA, multi-head latent attention (DeepSeek-V2, 2024). The KV cache holds one short vector for
// each token, which all heads share. The matrices that would expand it to keys and values are
// absorbed: they are applied to the queries and to the result instead.
class LatentAttention {
 public:
  LatentAttention(Model& model, RopeStyle style);

  Projection operator()(const Layer& layer, Value x) const;

 private:
  struct Expansions {
    std::vector<Weights> keys;  // transposed
    std::vector<Weights> values;
  };

  Value project_queries(const Layer& layer, Value x) const;
  Expansions expansions(const Layer& layer) const;

  int heads_;
  int rank_;
  int rope_width_;  // the last columns of a query or key, which get RoPE
  int nope_width_;
  int value_width_;
  float scale_;
  Rotary rotary_;
};

// Call it after map_decoder.
void map_latent_attention(FolderMapping& mapping);
void amend_latent_attention(Model& folder, GgufBuilder& builder);

}  // namespace puna
