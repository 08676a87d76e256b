// BERT and RoBERTa, with a table of positions; nomic-bert, with RoPE; and jina-bert-v2, with ALiBi.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::bert {
namespace {

enum class Positions { table, rope, alibi };

Value embed_types(Model& m) {
  const Parameter table = m["token_types"];
  const int last = table.rows() - 1;  // a model with one type uses it for both texts
  return m.recorder().gather({table.matrix(last + 1, m.size("embedding_length")),
                              [last](const TokenInput& in) { return std::min(in.type, last); }});
}

// llama.cpp has no tensor for the bias that is added to the experts' sum, so we keep it in a key.
std::string bias_key(const Layer& l) { return fmt::format("expert_bias.{}", l.index); }

// nomic-bert's experts have no gate.
Value plain_experts(const Layer& l, Value x) {
  const Routing routing = route_experts(l, x);
  const int count = l.model.size("expert_count");
  const int width = l.size("feed_forward_length");
  const Value hidden =
      apply(activation_of(l.model, Function::gelu_erf),
            routed_linear(x, routing, l["ffn_up_exps"].bank(count, width, x.width())));
  const Value y =
      combine(routed_linear(hidden, routing, l["ffn_down_exps"].bank(count, x.width(), width)),
              routing.weights);
  if (l.model.is_folder()) return y + l["ffn_exps_bias"].vector(x.width());
  if (!l.model.has(bias_key(l))) return y;
  const Metadata::Numbers bias = l.model.numbers(bias_key(l));
  if (std::ssize(bias) != x.width()) {
    fail("{} has {} numbers, not {}", l.model.key_in_file(bias_key(l)), bias.size(), x.width());
  }
  return y + std::vector<float>(bias.begin(), bias.end());
}

Projection feed_forward(const Layer& l, Value x, Function activation) {
  const int width = l.size("feed_forward_length");
  // The folder of jina's code variant has the gate's rows second. llama.cpp's converter leaves them
  // so, though a GGUF should have them first. Only that variant has attn_norm_2.
  const bool is_unswapped = l.model.is_from_llama_cpp() && l["attn_norm_2"].exists() &&
                            l["ffn_up"].exists() && l["ffn_up"].rows() == 2 * width;
  if (is_unswapped || (l.model.is_folder() && l["ffn_up_gate"].exists())) {
    const Tensor both = l[is_unswapped ? "ffn_up" : "ffn_up_gate"].matrix(2 * width, x.width());
    return linear(gated_linear(x, {both.slice_rows(width, width)}, {both.slice_rows(0, width)},
                               activation_of(l.model, activation)),
                  l["ffn_down"].weights(x.width(), width));
  }
  const bool is_gated =
      l.model.flag("feed_forward_gated", l["ffn_gate"].exists() || l["ffn_up"].rows() == 2 * width);
  return is_gated ? gated_ffn(l, x, {activation}) : plain_ffn(l, x, {activation});
}

template <Positions kPositions, Function kActivation = Function::gelu_erf>
void record(Model& m) {
  if (m.flag("attention.causal", false)) {
    fail("{} is true, which is not supported for this model", m.key_in_file("attention.causal"));
  }
  if (m.is_folder()) {
    for (const char* unused : {"embeddings.position_ids", "embeddings.token_type_ids", "pooler.",
                               "cls.predictions.", "cls.seq_relationship.", "lm_head."}) {
      m.ignore(unused);
    }
  }
  Value x = embed(m);
  if (m.integer("token_type_count", 0) > 0 || m["token_types"].exists()) x += embed_types(m);
  if (kPositions == Positions::table) {
    x += embed_positions(m["position_embd"], int(m.integer("first_position", 0)));
  }
  if (m.flag("rope.stretches_when_long", false)) m.position_limit = m.size("context_length");
  x = layer_norm(x, m["token_embd_norm"]);

  const Rotary rope = kPositions == Positions::rope ? rotary(m) : Rotary();
  const int64_t expert_period = m.integer("moe_every_n_layers", 0);
  // An encoder needs no layer's keys after that layer, so all layers share one KV cache.
  const std::vector<Layer> layers = m.layers();
  if (layers.empty()) fail("the model has no layers");
  const Heads heads = heads_of(layers[0]);
  if (heads.cache.window > 0) fail("a sliding window is not supported for this model");
  const int cache = m.recorder().add_cache(heads.cache);
  for (const Layer& l : layers) {
    auto [queries, keys, values] = project_qkv(l, x, heads);
    if (l["attn_q_norm"].exists()) queries = layer_norm(queries, l["attn_q_norm"]);
    if (l["attn_k_norm"].exists()) keys = layer_norm(keys, l["attn_k_norm"]);
    cache_write(cache, rope(keys), values);
    Attend all{cache, float(1 / std::sqrt(double(heads.cache.key_width))), Attend::Sees::all};
    if (kPositions == Positions::alibi) all.slopes = alibi_slopes(heads.queries);
    const Value input = x;
    x += attention_output(l, attend(rope(queries), all));
    x = layer_norm(x, l["attn_output_norm"]);
    if (l["attn_norm_2"].exists()) x = layer_norm(x + input, l["attn_norm_2"]);

    if (expert_period > 0 && l.index % expert_period == 1) {
      x += plain_experts(l, x);
    } else {
      x += feed_forward(l, x, kActivation);
    }
    x = layer_norm(x, l["layer_output_norm"]);
  }
  m.output(x);
}

void map_encoder(FolderMapping& mapping, int64_t default_context_length) {
  mapping.require("is_decoder", {false});
  mapping.require("add_cross_attention", {false});
  mapping.map_keys({
      {"block_count", "num_hidden_layers|n_layer", 12},
      {"context_length", "max_position_embeddings", default_context_length},
      {"vocab_size", "vocab_size"},
      {"token_type_count", "type_vocab_size", 2},
      {"embedding_length", "hidden_size|n_embd", 768},
      {"feed_forward_length", "intermediate_size|n_inner", 3072},
      {"activation", "hidden_act"},
      {"attention.head_count", "num_attention_heads|n_head", 12},
      {"attention.layer_norm_epsilon", "layer_norm_eps|layer_norm_epsilon", 1e-12},
      {"attention.causal", "is_causal|causal"},
  });
  mapping.map_tensors({
      {"token_embd", "embeddings.word_embeddings"},
      {"token_types", "embeddings.token_type_embeddings"},
      {"token_embd_norm", "embeddings.LayerNorm|emb_ln"},
      {"cls", "pooler.dense"},
      {"cls.output", "classifier"},
  });
  mapping.biased = {"token_embd_norm", "attn_output_norm", "layer_output_norm", "cls",
                    "cls.output"};
}

void map_bert_layers(FolderMapping& mapping) {
  map_encoder(mapping, 512);
  mapping.roots = {"", "bert.", "roberta."};
  mapping.layer_prefixes = {{"blk.", "encoder.layer."}};
  mapping.settings.set("feed_forward_gated", false);
  mapping.map_tensors({
      {"position_embd", "embeddings.position_embeddings"},
      {"attn_q", "attention.self.query"},
      {"attn_k", "attention.self.key"},
      {"attn_v", "attention.self.value"},
      {"attn_output", "attention.output.dense"},
      {"attn_output_norm", "attention.output.LayerNorm"},
      {"ffn_up", "intermediate.dense"},
      {"ffn_down", "output.dense"},
      {"layer_output_norm", "output.LayerNorm"},
  });
  mapping.biased.insert({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"});
}

// The second spellings are those of the code variant.
void map_jina(FolderMapping& mapping) {
  mapping.settings.set("general.architecture", "jina-bert-v2");
  const std::string kind = mapping.config.find_string("feed_forward_type").value_or("original");
  if (kind == "original") return;
  mapping.require("feed_forward_type", {"geglu", "reglu"});
  mapping.keys.erase("activation");
  mapping.settings.set("activation", std::string(kind == "geglu" ? "gelu" : "relu"));
  mapping.settings.set("feed_forward_gated", true);
  mapping.map_tensors({
      {"ffn_up", "mlp.gated_layers"},
      {"ffn_up_gate", "mlp.up_gated_layer"},
      {"ffn_down", "mlp.wo|mlp.down_layer"},
      {"layer_output_norm", "mlp.layernorm|layer_norm_2"},
      {"attn_q_norm", "attention.self.layer_norm_q"},
      {"attn_k_norm", "attention.self.layer_norm_k"},
      {"attn_norm_2", "layer_norm_1"},
  });
  mapping.biased.erase("ffn_up");
  mapping.biased.insert({"attn_q_norm", "attn_k_norm", "attn_norm_2"});
}

void map_bert(FolderMapping& mapping) {
  map_bert_layers(mapping);
  mapping.require("position_embedding_type", {"absolute", "alibi"});
  if (mapping.config.find_string("position_embedding_type") == "alibi") map_jina(mapping);
}

void map_roberta(FolderMapping& mapping) {
  map_bert_layers(mapping);
  mapping.require("position_embedding_type", {"absolute"});
  const int64_t padding = mapping.config.find_integer("pad_token_id").value_or(1);
  if (padding < 0 || padding >= INT32_MAX) fail("pad_token_id {} is not a token", padding);
  mapping.settings.set("first_position", padding + 1);
  mapping.map_tensors({{"cls", "classifier.dense"}, {"cls.output", "classifier.out_proj"}});
}

// A checkpoint has the settings of transformers' class, of Nomic's own code, or both.
void map_nomic(FolderMapping& mapping) {
  const Metadata& config = mapping.config;
  map_encoder(mapping, 2048);
  for (const char* key :
       {"prenorm", "use_rms_norm", "parallel_block", "rotary_emb_interleaved", "num_shared_experts",
        "expert_choice_router", "moe_normalize_expert_weights"}) {
    mapping.require(key, {false});
  }
  for (const char* key :
       {"rotary_emb_fraction", "partial_rotary_factor", "rope_parameters.partial_rotary_factor"}) {
    mapping.require(key, {1.0});
  }
  for (const char* key : {"rotary_emb_scale_base", "num_heads_kv"}) mapping.require(key, {});

  map_rope(mapping);
  mapping.keys["rope.freq_base"] += "|rotary_emb_base";
  mapping.settings.set("rope.freq_base", 1000.0);
  // Dynamic scaling changes nothing up to the trained length, which is then the limit.
  const bool is_dynamic = config.find_string("rope_parameters.rope_type") == "dynamic";
  if (is_dynamic) mapping.keys.erase("rope.scaling.type");
  mapping.settings.set("rope.stretches_when_long",
                       is_dynamic || config.has("rotary_scaling_factor"));
  mapping.map_keys({{"context_length", "max_position_embeddings|max_trained_positions"},
                    {"attention.key_length", "head_dim"},
                    {"moe_every_n_layers", "moe_every_n_layers"},
                    {"expert_count", "num_experts"},
                    {"expert_used_count", "moe_top_k"}});
  if (config.find_integer("moe_every_n_layers") > 0) {
    mapping.settings.set("general.architecture", "nomic-bert-moe");
  }

  mapping.require("activation_function", {"swiglu", "geglu", "gelu"});
  const std::string activation = config.find_string("activation_function").value_or("swiglu");
  mapping.settings.set("activation", std::string(activation == "swiglu" ? "silu" : "gelu"));
  mapping.settings.set("feed_forward_gated", activation != "gelu");
  if (activation == "gelu") mapping.keys.erase("activation");

  mapping.roots = {"", "encoder.", "nomic_bert.", "nomic_bert.encoder.", "bert.", "bert.encoder."};
  mapping.map_tensors({
      {"attn_qkv", "attn.Wqkv"},
      {"attn_q", "self_attn.q_proj"},
      {"attn_k", "self_attn.k_proj"},
      {"attn_v", "self_attn.v_proj"},
      {"attn_output", "attn.out_proj|self_attn.o_proj"},
      {"attn_output_norm", "norm1|post_attention_layernorm"},
      {"ffn_gate", "mlp.fc12|mlp.gate_proj"},
      {"ffn_up", "mlp.fc11|mlp.fc1|mlp.up_proj"},
      {"ffn_down", "mlp.fc2|mlp.down_proj"},
      {"ffn_gate_inp", "mlp.router.layer"},
      {"ffn_up_exps", "mlp.experts.mlp.w1"},
      {"ffn_down_exps", "mlp.experts.mlp.w2"},
      {"ffn_exps_bias", "mlp.experts.bias"},
      {"layer_output_norm", "norm2|post_mlp_layernorm"},
  });
  mapping.transposed = {"ffn_down_exps"};
  mapping.bias_if("qkv_proj_bias", false, {"attn_qkv", "attn_output"});
  mapping.bias_if("mlp_fc1_bias", false, {"ffn_gate", "ffn_up"});
  mapping.bias_if("mlp_fc2_bias", false, {"ffn_down"});
}

void amend(Model& m, GgufBuilder& builder) {
  builder.settings["attention.causal"] = false;
  if (const auto first = builder.settings.extract("first_position")) {
    Tensor& table = builder.tensors.at("position_embd.weight");
    table = table.slice_rows(int(std::get<int64_t>(first.mapped())), m.position_limit);
  }
  for (const Layer& l : m.layers()) {
    if (const auto bias = builder.tensors.extract(gguf_name(l, "ffn_exps_bias.weight"))) {
      const std::vector<float> values = bias.mapped().decode();
      builder.settings[bias_key(l)] = Metadata::Numbers(values.begin(), values.end());
    }
  }
}

TensorParts jina_layout(const Model& gguf, const std::string& name, int rows) {
  if (name != "ffn_up_gate") return {{name}};
  if (gguf.is_from_llama_cpp()) return {{"ffn_up"}};
  return {{"ffn_up", joined({runs_of(rows / 2, rows / 2), runs_of(0, rows / 2)})}};
}

}  // namespace

Architectures list() {
  return {
      {"bert",
       record<Positions::table>,
       {{"bert", map_bert},
        {"roberta", map_roberta},
        {"xlm-roberta", map_roberta},
        {"camembert", map_roberta}},
       {amend}},
      {"nomic-bert", record<Positions::rope, Function::silu>, {{"nomic_bert", map_nomic}}, {amend}},
      {"nomic-bert-moe", record<Positions::rope>, {{"nomic_bert", map_nomic}}, {amend}},
      {"jina-bert-v2", record<Positions::alibi>, {{"bert", map_bert}}, {amend, jina_layout}}};
}

}  // namespace puna::architectures::bert
