#pragma once

#include "models/blocks/rotary.h"
#include "models/model.h"

// The attention block (MHA, GQA or MQA, with RoPE or ALiBi, and perhaps a sliding window), and the
// steps from which an unusual one is put together.
namespace puna {

struct Heads {
  int queries = 0;
  CacheShape cache;  // the KV heads, their widths, and the sliding window

  int query_width() const { return times(queries, cache.key_width); }
  int key_width() const { return times(cache.heads, cache.key_width); }
  int value_width() const { return times(cache.heads, cache.value_width); }
};
// A layer's head counts and sizes. `period` is for a model that does not list its sliding-window
// layers: they are then all but the last of every `period` layers.
Heads heads_of(const Layer& layer, int period = 0);

struct Qkv {
  Value queries, keys, values;
};
// From attn_q, attn_k and attn_v, or from attn_qkv, which holds their rows one after another.
Qkv project_qkv(const Layer& layer, Value x, const Heads& heads);
// From an attn_qkv that holds, for each of `groups` in turn, its queries, keys and values.
Qkv project_interleaved_qkv(const Layer& layer, Value x, const Heads& heads, int groups);

// Writes the keys and values to a new KV cache, and attends to it. A scale of 0 means 1 / sqrt(head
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

// Fails with "attention.causal `complaint`" if the model's settings ask for bidirectional
// attention.
void require_causal(const Model& model, std::string_view complaint = "must be true for this model");

// ALiBi (Press, Smith and Lewis, 2022), in BLOOM's order when `heads` is not a power of two.
std::vector<float> alibi_slopes(int heads, double max_bias = 8);

}  // namespace puna
