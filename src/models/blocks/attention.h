#pragma once

#include "models/blocks/rotary.h"
#include "models/model.h"

// The usual attention block, and the steps that an unusual one is put together from.
namespace puna {

struct Heads {
  int queries = 0;
  CacheShape cache;  // with the layer's window

  int query_width() const { return times(queries, cache.key_width); }
  int key_width() const { return times(cache.heads, cache.key_width); }
  int value_width() const { return times(cache.heads, cache.value_width); }
};
// `period` is for a GGUF that does not say which layers slide: all but the last of every `period`.
Heads heads_of(const Layer& layer, int period = 0);

struct Qkv {
  Value queries, keys, values;
};
// From attn_q, attn_k and attn_v, or from attn_qkv, which holds their rows one after another.
Qkv project_qkv(const Layer& layer, Value x, const Heads& heads);
// From an attn_qkv that holds, for each of `groups` in turn, its queries, keys and values.
Qkv project_interleaved_qkv(const Layer& layer, Value x, const Heads& heads, int groups);

// Stores the keys and values in a new cache, and attends to it. A scale of 0 is 1 / sqrt(head
// size).
Value self_attend(const Qkv& qkv, const Heads& heads, Attend settings = {},
                  std::optional<Value> blocks = {});
Projection attention_output(const Layer& layer, Value mixed);

struct AttentionOptions {
  bool qk_norm = false;
  int window_period = 0;
  Attend attend = {};
};
Projection attention(const Layer& layer, Value x, const Rotary& rotary,
                     const AttentionOptions& options = {});

// ALiBi (Press, Smith and Lewis, 2022), in BLOOM's order when `heads` is not a power of two.
std::vector<float> alibi_slopes(int heads, double max_bias = 8);

}  // namespace puna
