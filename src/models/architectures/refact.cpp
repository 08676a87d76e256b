// Refact: Llama's layers with ALiBi in place of RoPE.
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::refact {
namespace {

void record(Model& m) {
  Value x = embed(m);
  for (const Layer& l : m.layers()) {
    x += classic_attention(l, rms_norm(x, l["attn_norm"]), {.max_alibi_bias = 8});
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

}  // namespace

Architectures list() { return {{"refact", record}}; }

}  // namespace puna::architectures::refact
