// Qwen3.5 with hyper-connections (several residual streams), block-sparse attention driven by an
// indexer, and n-gram embeddings.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/hybrid.h"
#include "models/blocks/ngram_embedding.h"
#include "models/families/qwen_hybrid.h"

namespace puna::architectures::qwen4exp {
namespace {

using namespace qwen_hybrid;

constexpr int kMaxBlockCells = 256;

// `y` once for each stream, times that stream's weight.
Value spread(Value y, Value weights) {
  return repeat(y, y.width(), weights.width()) * repeat(weights, 1, y.width());
}

// The mean of the normalised streams, each under a gate of low rank.
Value mix_streams(Value normed, Value low_rank, const Parameter& up, int streams) {
  const Value hidden = apply(Function::silu, low_rank * (1 / float(streams)));
  const Value gated =
      normed * apply(Function::sigmoid, linear(hidden, up.weights(normed.width(), hidden.width())));
  const int width = gated.width() / streams;
  Value total = gated.columns(0, width);
  for (int i = 1; i < streams; ++i) total += gated.columns(i * width, width);
  return total * (1 / float(streams));
}

// What a block adds to the streams `x`.
Value hyper_connect(const Layer& l, const std::string& name, Value x,
                    const std::function<Value(Value)>& block) {
  const int streams = l.model.size("hyper_connection.count");
  const Value normed = rms_norm(x, l[name + "_norm"], x.width() / streams);
  const auto [low_rank, inject] = project_both(
      l, normed, name + "_down_inject", {name + "_down", l.model.size("hyper_connection.low_rank")},
      {name + "_inject", streams});
  const Value weights = apply(Function::sigmoid, inject * (1 / float(streams))) * 2.0F;
  return spread(block(mix_streams(normed, low_rank, l[name + "_up"], streams)), weights);
}

// The indexer's top-k blocks. A block's key is the mean of its tokens' keys, with RoPE applied at
// the position of its first token.
Value chosen_blocks(const Layer& l, Value x, const Rotary& rope, int cells) {
  Model& m = l.model;
  const int budget = m.size("attention.indexer.top_k");
  if (cells > kMaxBlockCells || budget % cells != 0) {
    fail("{} is {}, but must divide {} and be at most {}",
         m.key_in_file("attention.compress_ratios"), cells,
         m.key_in_file("attention.indexer.top_k"), kMaxBlockCells);
  }
  const int size = m.size("attention.indexer.key_length");
  const auto [queries, keys] =
      project_both(l, x, "indexer.qk_proj",
                   {"indexer.q_proj", times(m.size("attention.indexer.head_count"), size)},
                   {"indexer.k_proj", size});
  const Rotary at_first =
      rotary(m, {.head_width = size, .width = rope.angles.width(), .position_offset = 1 - cells});
  const Rotary at_own{rope.angles, at_first.rope};
  const Value mean =
      causal_conv(keys, std::vector(cells, std::vector<float>(size, 1 / float(cells))));
  const Value key = at_first(rms_norm(mean, l["indexer.k_norm"]));
  return index_topk(at_own(rms_norm(queries, l["indexer.q_norm"], size)), key,
                    {.block_cells = cells, .count = budget / cells});
}

Value sparse_attention(const Layer& l, Value x, const Rotary& rope) {
  if (!l.model.is_folder() && l.integer("attention.compress_ratios", 0) == 0) {
    l.model.ignore(l.prefix + "indexer.");  // the file asks for dense attention
    return gated_attention(l, x, rope);
  }
  const int cells = l.size("attention.compress_ratios");
  return gated_attention(l, x, rope, chosen_blocks(l, x, rope, cells), cells);
}

// Adds the n-gram embedding's value to each stream, gated by how well the stream matches its key.
Value ngram_memory(const Layer& l, Value x) {
  const int width = l.model.size("embedding_length");
  const Value ngrams = embed_ngrams(l);
  const Value key = linear(ngrams, l["ple_key"].weights(x.width(), ngrams.width()));
  const Value value = linear(ngrams, l["ple_value"].weights(width, ngrams.width()));
  const Value products =
      rms_norm(key, l["ple_norm_key"], width) * rms_norm(x, l["ple_norm_query"], width);
  const Value score = group_sum(products, width) * (1 / std::sqrt(float(width)));
  const Value root =
      apply(Function::sqrt, apply(Function::maximum, apply(Function::abs, score), 1e-6F));
  const Value taken = spread(value, apply(Function::sigmoid, root * apply(Function::sign, score)));
  return taken + apply(Function::silu,
                       depthwise_conv(rms_norm(taken, l["ple_norm_conv"], width), l["ple_conv1d"],
                                      l.model.size("ple.conv_kernel"), ngram_size(l.model)));
}

// Which layers add n-gram embeddings. config.json counts layers from 1, and GGUF from 0.
std::vector<bool> ngram_layers(const Model& m, size_t layers) {
  std::vector<bool> has_ngrams(layers);
  for (const int64_t id : m.has("ple.layers") ? m.integers("ple.layers") : Metadata::Integers()) {
    const size_t index = size_t(id) - (m.is_folder() ? 1 : 0);
    if (index >= layers) fail("{} holds {}, which is no layer", m.key_in_file("ple.layers"), id);
    has_ngrams[index] = true;
  }
  return has_ngrams;
}

void record(Model& m) {
  m.ignore("mtp.");
  const int streams = m.size("hyper_connection.count");
  const int width = m.size("embedding_length");
  Value x = repeat(embed(m), width, streams);
  const Rotary rope = rotary(m);
  const DeltaNetOptions delta{
      .keys_alternate = !m.is_folder(),
      .gate = m.text("ssm.gate", "sigmoid") == "sigmoid" ? Function::sigmoid : Function::silu};
  const std::vector<Layer> layers = m.layers();
  const std::vector<bool> has_ngrams = ngram_layers(m, layers.size());
  for (const Layer& l : layers) {
    if (has_ngrams[l.index]) x += ngram_memory(l, x);
    x += hyper_connect(l, "hc_attn", x, [&](Value y) {
      return is_recurrent(l) ? Value(gated_delta_net(l, y, delta)) : sparse_attention(l, y, rope);
    });
    x += hyper_connect(l, "hc_ffn", x, [&](Value y) { return experts_and_shared(l, y); });
  }
  const Value normed = rms_norm(x, m["output_hc_norm"], width);
  const Value low_rank =
      linear(normed, m["output_hc_down"].weights(m.size("hyper_connection.low_rank"), x.width()));
  m.output(lm_head(m, mix_streams(normed, low_rank, m["output_hc_up"], streams)));
}

void map_folder(FolderMapping& mapping) {
  map_hybrid(mapping, 40);
  const char* gate = mapping.config.has("output_gate_type") ? "output_gate_type" : "hidden_act";
  mapping.require(gate, {"sigmoid", "silu"});
  mapping.require("indexer_kv_heads", {int64_t{1}});
  mapping.map_keys({
      {"ssm.gate", gate, "silu"},
      {"hyper_connection.count", "hc_count", 4},
      {"hyper_connection.low_rank", "hc_lowrank", 320},
      {"attention.indexer.head_count", "indexer_n_heads"},
      {"attention.indexer.key_length", "indexer_head_dim"},
      {"attention.indexer.top_k", "indexer_budget"},
      {"attention.compress_ratios", "indexer_compress_ratio"},
      {"ple.layers", "ple_layer_ids"},
      {"ple.width", "ple_embed_dim"},
      {"ple.conv_kernel", "ple_conv_kernel_size", 4},
      {"ple.ngram_size", "ngram_size", 3},
      {"ple.heads_per_ngram", "heads_per_ngram", 8},
      {"ple.eos_token_id", "eos_token_id"},
  });
  mapping.settings.set("rope.partial_factor", 1.0);

  for (const auto& [name, module] : FolderMapping::Names{{"hc_attn", "attn_hyper_connection"},
                                                         {"hc_ffn", "mlp_hyper_connection"},
                                                         {"output_hc", "hyper_connection_mixer"}}) {
    mapping.map_tensors({{name + "_norm", module + ".hc_norm"},
                         {name + "_down", module + ".input_mix_weight_down"},
                         {name + "_up", module + ".input_mix_weight_up"},
                         {name + "_inject", module + ".block_inject_weight"}});
    mapping.plus_one.insert(name + "_norm");
  }
  mapping.map_tensors({
      {"indexer.qk_proj", "self_attn.indexer.index_qk_proj"},
      {"indexer.q_norm", "self_attn.indexer.q_layernorm"},
      {"indexer.k_norm", "self_attn.indexer.k_layernorm"},
      {"ple_key", "ple.key_proj"},
      {"ple_value", "ple.value_proj"},
      {"ple_norm_key", "ple.norm_key"},
      {"ple_norm_query", "ple.norm_query"},
      {"ple_norm_conv", "ple.norm_conv"},
      {"ple_conv1d", "ple.conv1d"},
  });
  mapping.plus_one.insert(
      {"indexer.q_norm", "indexer.k_norm", "ple_norm_key", "ple_norm_query", "ple_norm_conv"});
}

void amend(Model& m, GgufBuilder& builder) {
  amend_hybrid(m, builder);
  const std::vector<Layer> layers = m.layers();
  const std::vector<bool> has_ngrams = ngram_layers(m, layers.size());
  if (std::ranges::count(has_ngrams, true) > 1) refuse_for_gguf("more than one of ple_layer_ids");
  builder.settings.erase("ple.layers");
  Metadata::Integers ratios;
  for (const Layer& l : layers) {
    ratios.push_back(is_recurrent(l) ? 0 : l.size("attention.compress_ratios"));
    if (has_ngrams[l.index]) amend_ngrams(l, builder);
  }
  builder.settings["attention.compress_ratios"] = ratios;
}

TensorParts layout(const Model& gguf, const std::string& name, int rows) {
  if (name != "indexer.qk_proj") return alternating_layout(gguf, name, rows);
  const int keys = std::min(rows, gguf.size("attention.indexer.key_length"));
  return {{"indexer.q_proj", runs_of(0, rows - keys)},
          {"indexer.k_proj", runs_of(rows - keys, keys)}};
}

}  // namespace

Architectures list() {
  return {{"qwen4exp",
           record,
           {{"qwen4_exp", map_folder}, {"qwen4_exp_text", map_folder}},
           {amend, layout}}};
}

}  // namespace puna::architectures::qwen4exp
