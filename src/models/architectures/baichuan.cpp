// Baichuan 1 and 2: Llama's layers, with RoPE at 7B and ALiBi at 13B.
#include "base/error.h"
#include "models/architecture.h"
#include "models/families/classic.h"

namespace puna::architectures::baichuan {
namespace {

// Only the number of layers tells the two apart in a GGUF.
ClassicAttention positions(Model& m) {
  const int layers = m.size("block_count");
  if (layers == 32) return {.rotary = rotary(m, {RopeStyle::pairs})};
  if (layers == 40) return {.max_alibi_bias = 8};
  fail(
      "{} is {}, but only 32 (7B, with RoPE) and 40 (13B, with ALiBi) tell how it encodes "
      "positions",
      m.key_in_file("block_count"), layers);
}

void record(Model& m) {
  Value x = embed(m);
  const ClassicAttention options = positions(m);
  for (const Layer& l : m.layers()) {
    x += classic_attention(l, rms_norm(x, l["attn_norm"]), options);
    x += gated_ffn(l, rms_norm(x, l["ffn_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

}  // namespace

Architectures list() { return {{"baichuan", record}}; }

}  // namespace puna::architectures::baichuan
