#include "models/blocks/feed_forward.h"

#include "base/error.h"

namespace puna {
namespace {

constexpr int kMaxExperts = 1 << 16;

Weights rows_of(const Weights& weights, int first, int count) {
  if (weights.bias.empty()) return {weights.matrix.slice_rows(first, count)};
  return {weights.matrix.slice_rows(first, count),
          {&weights.bias[first], &weights.bias[first] + count}};
}

int width_of(const Layer& layer, const FfnOptions& options) {
  return options.width > 0 ? options.width : layer.size("feed_forward_length");
}

int expert_count(const Model& model) {
  const int count = model.size("expert_count");
  if (count > kMaxExperts) {
    fail("{} is {}, over the limit of {}", model.key_in_file("expert_count"), count, kMaxExperts);
  }
  return count;
}

}  // namespace

Function activation_of(const Model& model, Function usual) {
  if (!model.has("activation")) return usual;
  const std::string name = model.text("activation", "");
  if (name == "silu" || name == "swish") return Function::silu;
  if (name == "gelu" || name == "gelu_python") return Function::gelu_erf;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast" ||
      name == "gelu_accurate") {
    return Function::gelu_tanh;
  }
  if (name == "relu") return Function::relu;
  if (name == "sigmoid") return Function::sigmoid;
  if (name == "tanh") return Function::tanh;
  fail("{} {} is not supported", model.key_in_file("activation"), quote(name));
}

Projection gated_ffn(const Layer& layer, Value x, const FfnOptions& options) {
  const int width = width_of(layer, options);
  const Parameter gate = layer["ffn_gate" + options.suffix];
  const Parameter up = layer["ffn_up" + options.suffix];
  Linear op{.activation = activation_of(layer.model, options.default_activation)};
  if (!gate.exists() && up.exists() && up.peek()->weights() == int64_t{2} * width * x.width()) {
    const Weights both = up.weights(2 * width, x.width());
    op.gate = rows_of(both, 0, width);
    op.weights = rows_of(both, width, width);
  } else {
    op.gate = gate.weights(width, x.width());
    op.weights = up.weights(width, x.width());
  }
  return linear(Projection{x, std::move(op)},
                layer["ffn_down" + options.suffix].weights(x.width(), width));
}

Projection plain_ffn(const Layer& layer, Value x, const FfnOptions& options) {
  const int width = width_of(layer, options);
  const Value hidden = apply(activation_of(layer.model, options.default_activation),
                             linear(x, layer["ffn_up" + options.suffix].weights(width, x.width())));
  return linear(hidden, layer["ffn_down" + options.suffix].weights(x.width(), width));
}

Routing route_experts(const Layer& layer, Value x, Route usual) {
  const Model& model = layer.model;
  const int count = expert_count(model);
  Route settings = std::move(usual);
  settings.used = layer.size("expert_used_count");
  settings.normalise = model.flag("expert_weights_norm", settings.normalise);
  if (model.number("expert_weights_scale", 0) != 0) {
    settings.scale = model.positive("expert_weights_scale");
  }
  if (model.integer("expert_group_count", 1) > 1) {
    settings.groups = model.size("expert_group_count");
    settings.groups_used = model.size("expert_group_used_count");
  }
  // GGUF's numbers: 1 is softmax, and 2 is sigmoid.
  const int64_t scoring = model.integer("expert_gating_func", 0);
  if (scoring < 0 || scoring > 2) {
    fail("{} {} is not supported", model.key_in_file("expert_gating_func"), scoring);
  }
  if (scoring != 0) settings.sigmoid = scoring == 2;
  if (const Parameter bias = layer["exp_probs_b"]; bias.exists()) {
    settings.bias = bias.vector(count);
  } else if (!model.is_folder()) {
    settings.bias = bias.bias(count);
  }
  return route(linear(x, layer["ffn_gate_inp"].weights(count, x.width())), std::move(settings));
}

Value routed_linear(Value x, const Routing& routing, std::vector<Weights> bank) {
  std::vector<Linear> experts;
  for (Weights& weights : bank) experts.push_back({std::move(weights)});
  return expert_linear(x, routing.choices, std::move(experts));
}

Value gated_experts(const Layer& layer, Value x, const Routing& routing,
                    Function default_activation) {
  const Model& model = layer.model;
  const int count = expert_count(model);
  const int width =
      layer.size(model.has("expert_feed_forward_length") ? "expert_feed_forward_length"
                                                         : "feed_forward_length");
  const Function activation = activation_of(model, default_activation);
  std::vector<Linear> ups;
  if (const Parameter fused = layer["ffn_gate_up_exps"]; fused.exists()) {
    for (const Weights& both : fused.bank(count, 2 * width, x.width())) {
      ups.push_back({rows_of(both, width, width), rows_of(both, 0, width), activation});
    }
  } else {
    std::vector<Weights> gates = layer["ffn_gate_exps"].bank(count, width, x.width());
    for (Weights& up : layer["ffn_up_exps"].bank(count, width, x.width())) {
      ups.push_back({std::move(up), std::move(gates[ups.size()]), activation});
    }
  }
  std::vector<Weights> downs = layer["ffn_down_exps"].bank(count, x.width(), width);
  const Value hidden = expert_linear(x, routing.choices, std::move(ups));
  return combine(routed_linear(hidden, routing, std::move(downs)), routing.weights);
}

}  // namespace puna
