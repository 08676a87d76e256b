// T5 and Flan-T5 (Raffel et al., 2020): the encoder alone, or with its decoder.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::t5 {
namespace {

constexpr int kMaxDistance = 1 << 12;

// The relative position bucket: one for each near distance, then log-spaced. Rounds as transformers
// does.
int bucket_of(int distance, int buckets, int farthest) {
  const int exact = buckets / 2;
  if (distance < exact) return distance;
  const float share = float(portable::log(float(distance) / float(exact))) /
                      float(portable::log(double(farthest) / exact));
  return std::min(buckets - 1, exact + int(share * float(buckets - exact)));
}

// The encoder keeps half of its buckets for later tokens.
std::vector<std::vector<float>> distance_biases(const Parameter& table, int heads, bool both_ways) {
  const Model& m = table.model();
  const int buckets = m.size("attention.relative_buckets_count");
  const int farthest = m.size("attention.relative_max_distance", 128);
  const int each_way = both_ways ? buckets / 2 : buckets;
  if (each_way < 2 || farthest <= each_way / 2 || farthest > kMaxDistance) {
    fail("{} relative attention buckets cannot cover a distance of {}", buckets, farthest);
  }
  const std::vector<float> values = table.values({buckets, heads});
  std::vector<std::vector<float>> biases(heads);
  for (int ahead = -farthest; ahead <= farthest; ++ahead) {
    const int bucket =
        bucket_of(std::abs(ahead), each_way, farthest) + (both_ways && ahead > 0 ? each_way : 0);
    for (int head = 0; head < heads; ++head) {
      biases[head].push_back(values[size_t(bucket) * heads + head]);
    }
  }
  return biases;
}

// A sublayer (self-attention, cross-attention or FFN). A folder numbers them within the layer.
Layer part(const Layer& l, int number) {
  return l.model.is_folder() ? Layer{l.model, l.index, fmt::format("{}layer.{}.", l.prefix, number)}
                             : l;
}

// Only the first layer has a table of position biases, except in a GGUF of UMT5.
void self_attention(const Layer& layer, Value& x, const Heads& heads, Attend& settings) {
  const Layer l = part(layer, 0);
  const Qkv qkv = project_qkv(l, rms_norm(x, l["attn_norm"]), heads);
  if (l.index == 0 || (!l.model.is_folder() && l["attn_rel_b"].exists())) {
    settings.distance_biases =
        distance_biases(l["attn_rel_b"], heads.queries, settings.sees == Attend::Sees::all);
  }
  cache_write(settings.cache, qkv.keys, qkv.values);
  x += linear(attend(qkv.queries, settings),
              l["attn_o"].weights(x.width(), times(heads.queries, heads.cache.value_width)));
}

void feed_forward(const Layer& l, Value& x) {
  const Value normed = rms_norm(x, l["ffn_norm"]);
  x += l.model.flag("feed_forward_gated", l["ffn_gate"].exists())
           ? gated_ffn(l, normed, {Function::gelu_tanh})
           : plain_ffn(l, normed, {Function::relu});
}

// The last norm's gain, with the output scale folded in, since GGUF has no key for that scale.
std::vector<float> output_gain(Model& m) {
  std::vector<float> gain = m["dec.output_norm"].vector(m.size("embedding_length"));
  // llama.cpp's converter drops the scale. The first T5 needs it, and has a tied head and no gate.
  const bool lost_scale =
      m.is_from_llama_cpp() && !m["output"].exists() && !m["dec.blk.0.ffn_gate"].exists();
  if (m.flag("scales_output", lost_scale)) {
    for (float& value : gain) value /= std::sqrt(float(gain.size()));
  }
  return gain;
}

void record_decoder(Model& m, Value encoded, const Heads& heads, int encoder_cache) {
  const std::vector<Layer> layers =
      m.layers(m.size("decoder_block_count", m.size("block_count")), "dec.blk.");
  std::vector<int> caches;
  for (const Layer& layer : layers) {
    const Layer l = part(layer, 1);
    caches.push_back(l.index == 0 ? encoder_cache : m.recorder().add_cache(heads.cache));
    const Value keys =
        linear(encoded, l["cross_attn_k"].weights(heads.key_width(), encoded.width()));
    cache_write(caches.back(), keys,
                linear(encoded, l["cross_attn_v"].weights(heads.value_width(), encoded.width())));
  }
  m.recorder().end_entry(Role::encoder);

  Value x = embed(m);
  Attend earlier{.scale = 1};
  for (const Layer& layer : layers) {
    earlier.cache = caches[layer.index];
    self_attention(layer, x, heads, earlier);
    const Layer l = part(layer, 1);
    const Value queries = linear(rms_norm(x, l["cross_attn_norm"]),
                                 l["cross_attn_q"].weights(heads.query_width(), x.width()));
    const Value mixed = attend(queries, {earlier.cache, 1, Attend::Sees::prefix});
    x += linear(mixed, l["cross_attn_o"].weights(x.width(), mixed.width()));
    feed_forward(part(layer, 2), x);
  }
  m.output(lm_head(m, norm(x, {.epsilon = rms_epsilon(m), .gain = output_gain(m)})));
}

template <bool kHasDecoder>
void record(Model& m) {
  // Copies of the shared table, and a table of biases that no reference uses.
  for (const char* unused :
       {"coder.embed_tokens.", "cross_attn_rel_b", "EncDecAttention.relative_attention_bias"}) {
    m.ignore(unused);
  }
  Value x = embed(m);
  const std::vector<Layer> layers = m.layers(m.size("block_count"), "enc.blk.");
  const Heads heads = heads_of(layers[0]);
  if (heads.cache.window > 0) fail("a sliding window is not supported for this model");
  // An encoder needs no layer's keys after that layer, so all layers share one KV cache.
  Attend all{m.recorder().add_cache(heads.cache), 1, Attend::Sees::all};
  for (const Layer& l : layers) {
    self_attention(l, x, heads, all);
    feed_forward(part(l, 1), x);
  }
  x = rms_norm(x, m["enc.output_norm"]);
  if (kHasDecoder && m.purpose() == Purpose::generation) {
    record_decoder(m, x, heads, all.cache);
    return;
  }
  if (kHasDecoder || m.is_folder()) m.ignore(m.is_folder() ? "decoder." : "dec.");
  if (const Tensor* output = m["output"].peek()) m.ignore(output->name);
  m.output(x);
}

void map_t5(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  mapping.require("is_decoder", {false});
  if (config.has("architectures") &&
      config.strings("architectures") == Metadata::Strings{"T5EncoderModel"}) {
    mapping.settings.set("general.architecture", "t5encoder");
  }
  mapping.map_keys({{"block_count", "num_layers", 6},
                    {"context_length", "n_positions", 512},
                    {"vocab_size", "vocab_size", 32128},
                    {"embedding_length", "d_model", 512},
                    {"feed_forward_length", "d_ff", 2048},
                    {"attention.head_count", "num_heads", 8},
                    {"attention.key_length", "d_kv", 64},
                    {"attention.relative_buckets_count", "relative_attention_num_buckets", 32},
                    {"attention.relative_max_distance", "relative_attention_max_distance", 128},
                    {"decoder_start_token_id", "decoder_start_token_id|pad_token_id", 0},
                    {"decoder_block_count", "num_decoder_layers"},
                    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon", 1e-6},
                    {"activation", "dense_act_fn"},
                    {"feed_forward_gated", "is_gated_act"},
                    {"scales_output", "scale_decoder_outputs|tie_word_embeddings", true}});
  const std::string kind = config.find_string("feed_forward_proj").value_or("relu");
  const bool is_gated = kind.starts_with("gated-");
  mapping.settings.set("feed_forward_gated", is_gated);
  mapping.settings.set("activation",
                       kind == "gated-gelu" ? "gelu_new" : kind.substr(is_gated ? 6 : 0));

  mapping.roots = {""};
  mapping.layer_prefixes = {{"enc.blk.", "encoder.block."}, {"dec.blk.", "decoder.block."}};
  mapping.map_tensors({
      {"token_embd", "shared|encoder.embed_tokens|decoder.embed_tokens"},
      {"enc.output_norm", "encoder.final_layer_norm"},
      {"dec.output_norm", "decoder.final_layer_norm"},
      {"output", "lm_head"},
      {"attn_norm", "layer_norm"},
      {"attn_rel_b", "SelfAttention.relative_attention_bias"},
      {"cross_attn_norm", "layer_norm"},
      {"ffn_norm", "layer_norm"},
      {"ffn_gate", "DenseReluDense.wi_0"},
      {"ffn_up", "DenseReluDense.wi_1|DenseReluDense.wi"},
      {"ffn_down", "DenseReluDense.wo"},
  });
  for (const std::string name : {"q", "k", "v", "o"}) {
    mapping.tensors["attn_" + name] = "SelfAttention." + name;
    mapping.tensors["cross_attn_" + name] = "EncDecAttention." + name;
  }
}

void amend(Model& m, GgufBuilder& builder) {
  builder.settings["attention.layer_norm_epsilon"] = double{rms_epsilon(m)};
  if (m.purpose() == Purpose::embedding || builder.architecture == "t5encoder") {
    builder.architecture = "t5encoder";
    return;
  }
  builder.settings.emplace("decoder_block_count", m.size("block_count"));
  builder.put("dec.output_norm.weight", {m.size("embedding_length")}, output_gain(m));
  builder.settings.erase("scales_output");
}

}  // namespace

Architectures list() {
  return {{"t5", record<true>, {{"t5", map_t5}}, {amend}},
          {"t5encoder", record<false>, {}, {amend}}};
}

}  // namespace puna::architectures::t5
