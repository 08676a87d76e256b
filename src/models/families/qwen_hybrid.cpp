#include "models/families/qwen_hybrid.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks/hybrid.h"
#include "models/mapping/gguf_builder.h"

namespace puna::qwen_hybrid {
namespace {

// The epsilon of the L2 norm on queries and keys, which transformers fixes.
constexpr float kUnitEpsilon = 1e-6F;

struct DeltaHeads {
  explicit DeltaHeads(const Model& model)
      : keys(model.size("ssm.group_count")),
        values(model.size("ssm.time_step_rank")),
        key_size(model.size("ssm.state_size")),
        key_width(times(keys, key_size)),
        value_width(model.is_folder() ? times(values, model.size("ssm.value_size"))
                                      : model.size("ssm.inner_size")) {
    const auto require_divisor = [&](const char* key, int divisor, int whole, const char* things) {
      if (whole % divisor == 0) return;
      fail("{} is {}, which does not divide the {} {}", model.key_in_file(key), divisor, whole,
           things);
    };
    require_divisor("ssm.group_count", keys, values, "value heads");
    require_divisor("ssm.time_step_rank", values, value_width, "columns of the values");
  }

  int keys;
  int values;
  int key_size;   // of one head
  int key_width;  // of all heads
  int value_width;
};

// The queries, keys and values side by side, and the output gate.
std::pair<Value, Value> project_qkv_and_gate(const Layer& layer, Value x, const DeltaHeads& heads) {
  const int qkv_rows = 2 * heads.key_width + heads.value_width;
  if (!layer["ssm_in"].exists()) {
    return project_both(layer, x, "attn_qkv_gate", {"attn_qkv", qkv_rows},
                        {"attn_gate", heads.value_width});
  }
  // Qwen3-Next holds all four for each key head in turn.
  const Value all = linear(x, layer["ssm_in"].weights(qkv_rows + heads.value_width, x.width()));
  const int key = heads.key_size;
  const int value = heads.value_width / heads.keys;
  const auto part = [&](int first, int count) {
    return head_columns(all, 2 * (key + value), first, count);
  };
  return {concat({part(0, key), part(key, key), part(2 * key, value)}),
          part(2 * key + value, value)};
}

std::pair<Value, Value> project_beta_and_alpha(const Layer& layer, Value x,
                                               const DeltaHeads& heads) {
  if (!layer["ssm_ba"].exists()) {
    return project_both(layer, x, "ssm_beta_alpha", {"ssm_beta", heads.values},
                        {"ssm_alpha", heads.values});
  }
  const Value both = linear(x, layer["ssm_ba"].weights(2 * heads.values, x.width()));
  const int share = heads.values / heads.keys;
  return {head_columns(both, 2 * share, 0, share), head_columns(both, 2 * share, share, share)};
}

Value decays_of(const Layer& layer, Value alpha) {
  const std::vector<float> rates = decay_rates(layer, alpha.width());
  const Value steps = apply(Function::softplus, alpha + layer["ssm_dt.bias"].vector(alpha.width()));
  return apply(Function::exp, steps * rates);
}

void map_layer_types(FolderMapping& mapping, int64_t default_layers) {
  if (!mapping.config.has("layer_types")) return;
  mapping.require_each("layer_types", {"linear_attention", "full_attention", "indexed_attention"});
  Metadata::Integers recurrent;
  for (const std::string& type : mapping.config.strings("layer_types")) {
    recurrent.push_back(type == "linear_attention" ? 1 : 0);
  }
  const int64_t layers = mapping.config.find_integer("num_hidden_layers").value_or(default_layers);
  if (std::ssize(recurrent) != layers) {
    fail("layer_types has {} entries, but num_hidden_layers is {}", recurrent.size(), layers);
  }
  mapping.settings.set("attention.recurrent_layers", recurrent);
}

}  // namespace

bool is_recurrent(const Layer& layer) {
  if (layer.model.has("attention.recurrent_layers")) {
    return layer.integer("attention.recurrent_layers") != 0;
  }
  return (layer.index + 1) % layer.model.size("full_attention_interval", 4) != 0;
}

std::pair<Value, Value> project_both(const Layer& layer, Value x, const std::string& merged,
                                     const NamedRows& first, const NamedRows& second) {
  if (!layer[merged].exists()) {
    return {Value(linear(x, layer[first.name].weights(first.rows, x.width()))),
            Value(linear(x, layer[second.name].weights(second.rows, x.width())))};
  }
  const Value both = linear(x, layer[merged].weights(first.rows + second.rows, x.width()));
  return {both.columns(0, first.rows), both.columns(first.rows, second.rows)};
}

Projection gated_delta_net(const Layer& layer, Value x, const DeltaNetOptions& options) {
  const Model& model = layer.model;
  const DeltaHeads heads(model);
  const auto [projected, gate] = project_qkv_and_gate(layer, x, heads);
  const auto [beta, alpha] = project_beta_and_alpha(layer, x, heads);
  const Value qkv = apply(activation_of(model), depthwise_conv(projected, layer["ssm_conv1d"],
                                                               model.size("ssm.conv_kernel")));
  const Value units =
      norm(qkv.columns(0, 2 * heads.key_width), {Norm::Kind::l2, heads.key_size, kUnitEpsilon});
  const Value queries = units.columns(0, heads.key_width) * (1 / std::sqrt(float(heads.key_size)));
  const Value decays = decays_of(layer, alpha);
  const Value read = scan({heads.values, heads.keys, options.keys_alternate}, queries,
                          units.columns(heads.key_width, heads.key_width),
                          qkv.columns(2 * heads.key_width, heads.value_width), decays,
                          apply(Function::sigmoid, beta));
  const Value normed = rms_norm(read, layer["ssm_norm"], heads.value_width / heads.values);
  return linear(normed * apply(options.gate, gate),
                layer["ssm_out"].weights(x.width(), heads.value_width));
}

GatedQkv gated_qkv(const Layer& layer, Value x, const Rotary& rotary) {
  const Model& model = layer.model;
  require_causal(model, "is false, which this model does not support");
  const Heads heads = heads_of(layer);
  const int size = heads.cache.key_width;
  if (heads.cache.value_width != size) {
    fail("{} must be {}, as for the keys", model.key_in_file("attention.value_length"), size);
  }
  // Each head's gate follows its query.
  const auto [both, keys, values] = project_qkv(layer, x, {times(2, heads.queries), heads.cache});
  const Value queries = head_columns(both, 2 * size, 0, size);
  const Value gate = apply(Function::sigmoid, head_columns(both, 2 * size, size, size));
  const Qkv qkv{rotary(rms_norm(queries, layer["attn_q_norm"], size)),
                rotary(rms_norm(keys, layer["attn_k_norm"], size)), values};
  return {qkv, gate, heads};
}

Projection gated_attention(const Layer& layer, Value x, const Rotary& rotary,
                           std::optional<Value> blocks, int block_cells) {
  const auto [qkv, gate, heads] = gated_qkv(layer, x, rotary);
  const Attend settings{.scale = float(layer.model.number("attention.scale", 0)),
                        .block_cells = block_cells};
  return attention_output(layer, self_attend(qkv, heads, settings, blocks) * gate);
}

Value experts_and_shared(const Layer& layer, Value x) {
  constexpr const char* kWidth = "expert_shared_feed_forward_length";
  const Value gate = linear(x, layer["ffn_gate_inp_shexp"].weights(1, x.width()));
  const Value routed = gated_experts(layer, x, route_experts(layer, x, {.normalise = true}));
  const Value shared = gated_ffn(
      layer, x, {.width = layer.model.has(kWidth) ? layer.size(kWidth) : 0, .suffix = "_shexp"});
  return routed + shared * apply(Function::sigmoid, gate);
}

void map_hybrid(FolderMapping& mapping, int64_t default_layers) {
  map_decoder(mapping, 32768);
  map_experts(mapping);
  map_layer_types(mapping, default_layers);
  mapping.map_keys({
      {"full_attention_interval", "full_attention_interval"},
      {"ssm.conv_kernel", "linear_conv_kernel_dim", 4},
      {"ssm.group_count", "linear_num_key_heads", 16},
      {"ssm.time_step_rank", "linear_num_value_heads", 32},
      {"ssm.state_size", "linear_key_head_dim", 128},
      {"ssm.value_size", "linear_value_head_dim", 128},
      {"expert_shared_feed_forward_length", "shared_expert_intermediate_size", 512},
  });
  const std::pair<const char*, int64_t> defaults[] = {
      {"block_count", default_layers},
      {"embedding_length", 2048},
      {"feed_forward_length", 5632},
      {"attention.head_count", 16},
      {"attention.head_count_kv", 2},
      {"attention.key_length", 256},
      {"expert_count", 512},
      {"expert_used_count", 10},
      {"expert_feed_forward_length", 512},
  };
  for (const auto& [key, value] : defaults) mapping.settings.set(key, value);
  mapping.settings.set("rope.partial_factor", 0.25);

  mapping.map_tensors({
      {"post_attention_norm", "post_attention_layernorm"},
      {"attn_qkv", "linear_attn.in_proj_qkv"},
      {"attn_gate", "linear_attn.in_proj_z"},
      {"ssm_in", "linear_attn.in_proj_qkvz"},
      {"ssm_beta", "linear_attn.in_proj_b"},
      {"ssm_alpha", "linear_attn.in_proj_a"},
      {"ssm_ba", "linear_attn.in_proj_ba"},
      {"ssm_conv1d", "linear_attn.conv1d"},
      {"ssm_a", "linear_attn.A_log"},
      {"ssm_dt.bias", "linear_attn.dt_bias"},
      {"ssm_norm", "linear_attn.norm"},
      {"ssm_out", "linear_attn.out_proj"},
      {"nextn.eh_proj", "fc"},
      {"nextn.enorm", "pre_fc_norm_embedding"},
      {"nextn.hnorm", "pre_fc_norm_hidden"},
      {"nextn.shared_head_norm", "norm"},
  });
  mapping.plus_one = {"attn_norm",   "post_attention_norm",   "attn_q_norm",
                      "attn_k_norm", "output_norm",           "nextn.enorm",
                      "nextn.hnorm", "nextn.shared_head_norm"};
  mapping.bias_if("attention_bias", false, {"attn_q", "attn_k", "attn_v", "attn_output"});
}

void amend_hybrid(Model& folder, GgufBuilder& builder) {
  const DeltaHeads heads(folder);
  if (heads.value_width != heads.values * heads.key_size) {
    refuse_for_gguf("a linear_value_head_dim that differs from linear_key_head_dim");
  }
  builder.settings["ssm.inner_size"] = int64_t{heads.value_width};
  Metadata::Integers recurrent;
  for (const Layer& layer : folder.layers()) {
    recurrent.push_back(is_recurrent(layer) ? 1 : 0);
    if (!is_recurrent(layer)) continue;
    builder.put(gguf_name(layer, "ssm_a"), {heads.values}, decay_rates(layer, heads.values));
  }
  recurrent.resize(recurrent.size() + builder.mtp_layers);
  builder.settings["attention.recurrent_layers"] = recurrent;
  Metadata::Integers sections = {11, 11, 10};  // transformers' default
  for (const char* key : {"rope_parameters.mrope_section", "rope_scaling.mrope_section"}) {
    if (folder.mapping().config.has(key)) sections = folder.mapping().config.integers(key);
  }
  sections.resize(4);
  builder.settings["rope.dimension_sections"] = sections;
}

TensorParts ungrouped_layout(const Model& gguf, const std::string& name, int rows) {
  if (name != "ssm_in") return plain_layout(gguf, name, rows);
  const DeltaHeads heads(gguf);
  const int key = heads.key_size;
  const int value = heads.value_width / heads.keys;
  const auto each = [&](int first, int count) {
    return runs_of(first, count, heads.keys, 2 * (key + value));
  };
  return {{"attn_qkv", joined({each(0, key), each(key, key), each(2 * key, value)})},
          {"attn_gate", each(2 * key + value, value)}};
}

TensorParts alternating_layout(const Model& gguf, const std::string& name, int rows) {
  const DeltaHeads heads(gguf);
  const int share = heads.values / heads.keys;
  const auto in_turn = [&](int first, int size) {
    std::vector<Order> turns(share);
    for (int i = 0; i < share; ++i) {
      turns[i] = runs_of(first + i * size, size, heads.keys, share * size);
    }
    return joined(turns);
  };
  const int size = heads.value_width / heads.values;
  if (name == "attn_qkv" || name == "ssm_conv1d") {
    return {{name, joined({runs_of(0, 2 * heads.key_width), in_turn(2 * heads.key_width, size)})}};
  }
  if (name == "attn_gate") return {{name, in_turn(0, size)}};
  if (name == "ssm_out") return {{name, {}, in_turn(0, size)}};
  if (name == "ssm_alpha" || name == "ssm_beta" || name == "ssm_a" || name == "ssm_dt") {
    return {{name, in_turn(0, 1)}};
  }
  return plain_layout(gguf, name, rows);
}

}  // namespace puna::qwen_hybrid
