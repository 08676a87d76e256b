// gpt-oss: attention sinks, a sliding window on every other layer, and MoE with a clamped SwiGLU.

#include "base/error.h"
#include "models/architecture.h"
#include "models/blocks/blocks.h"

namespace puna::architectures::gpt_oss {
namespace {

// Repacks one expert's MXFP4 matrix into GGUF's blocks. A folder keeps the scales apart, and two
// neighbouring codes in a byte. A GGUF block is the scale and 16 bytes, with codes i and i + 16.
Tensor mxfp4_matrix(const Tensor& codes, const Tensor& scales, int index, int rows, int columns) {
  const size_t row_blocks = columns / 32;
  const size_t blocks = rows * row_blocks;
  Tensor matrix{codes.name,
                &kMXFP4,
                {rows, columns},
                codes.bytes.subspan(index * blocks * 16, blocks * 16),
                codes.mapped};
  matrix.make_rows = [all_codes = matrix.bytes.data(), all_scales = &scales.bytes[index * blocks],
                      row_blocks](int first, int count, uint8_t* out) {
    for (size_t block = first * row_blocks; block < (first + count) * row_blocks; ++block) {
      *out++ = all_scales[block];
      for (const uint8_t* pair = all_codes + block * 16; pair < all_codes + block * 16 + 8;
           ++pair) {
        *out++ = uint8_t((pair[0] & 0x0F) | pair[8] << 4);
        *out++ = uint8_t(pair[0] >> 4 | (pair[8] & 0xF0));
      }
    }
  };
  return matrix;
}

std::vector<Weights> expert_bank(const Layer& l, const std::string& name, int rows, int columns) {
  const int count = l.size("expert_count");
  if (!l[name + "_blocks"].exists()) return l[name].bank(count, rows, columns);
  const Tensor codes = l[name + "_blocks"].tensor({count, rows, columns / 32, 16});
  const Tensor scales = l[name + "_scales"].tensor({count, rows, columns / 32});
  if (columns % 32 != 0 || codes.format->name != "U8" || scales.format->name != "U8") {
    fail("tensor {} and its scales are not MXFP4 rows of {} weights", quote(codes.name), columns);
  }
  const std::vector<float> biases = l[name + "_bias"].values({count, rows});
  std::vector<Weights> bank;
  bank.reserve(count);
  for (int i = 0; i < count; ++i) {
    const float* bias = &biases[size_t(i) * rows];
    bank.push_back({mxfp4_matrix(codes, scales, i, rows, columns), {bias, bias + rows}});
  }
  return bank;
}

// A folder's gate and up rows alternate in one matrix.
std::vector<Weights> gates_or_ups(const Layer& l, bool ups, int rows, int columns) {
  if (!l.model.is_folder()) {
    return expert_bank(l, ups ? "ffn_up_exps" : "ffn_gate_exps", rows, columns);
  }
  std::vector<Weights> bank = expert_bank(l, "ffn_gate_up_exps", 2 * rows, columns);
  const int first = ups ? 1 : 0;
  for (auto& [matrix, bias, terms] : bank) {
    matrix = matrix.slice_rows(first, rows, 2);
    for (int i = 0; i < rows; ++i) bias[i] = bias[first + 2 * i];
    bias.resize(rows);
  }
  return bank;
}

Value experts(const Layer& l, Value x) {
  const Routing routing = route_experts(l, x, {.normalise = true});
  const int width = l.size("expert_feed_forward_length");
  const float limit = l.model.positive("swiglu_limit", 7);
  const auto alpha = float(l.model.number("swiglu_alpha", 1.702));
  Value gate = routed_linear(x, routing, gates_or_ups(l, false, width, x.width()));
  Value up = routed_linear(x, routing, gates_or_ups(l, true, width, x.width()));
  gate = apply(Function::minimum, gate, limit);
  up = apply(Function::maximum, apply(Function::minimum, up, limit), -limit) + 1.0F;
  const Value hidden = gate * apply(Function::sigmoid, gate * alpha) * up;
  return combine(routed_linear(hidden, routing, expert_bank(l, "ffn_down_exps", x.width(), width)),
                 routing.weights);
}

void record(Model& m) {
  if (const double base = m.number("rope.freq_base", 1e4);
      m.number("rope.freq_base_swa", base) != base) {
    fail("{} is not supported", m.key_in_file("rope.freq_base_swa"));
  }
  Value x = embed(m);
  const Rotary rope = rotary(m);
  for (const Layer& l : m.layers()) {
    const Attend with_sinks{.sinks = l["attn_sinks"].vector(l.size("attention.head_count"))};
    x +=
        attention(l, rms_norm(x, l["attn_norm"]), rope, {.window_period = 2, .attend = with_sinks});
    x += experts(l, rms_norm(x, l["post_attention_norm"]));
  }
  m.output(lm_head(m, rms_norm(x, m["output_norm"])));
}

void map(FolderMapping& mapping) {
  map_decoder(mapping, 131072);
  map_sliding_window(mapping, 0);
  mapping.require_whole_rope();
  mapping.map_keys({
      {"expert_count", "num_local_experts|num_experts"},
      {"expert_used_count", "num_experts_per_tok"},
      {"expert_feed_forward_length", "intermediate_size"},
      {"swiglu_limit", "swiglu_limit"},
      {"swiglu_alpha", "swiglu_alpha"},
  });
  mapping.set_defaults({{"attention.head_count_kv", 8},
                        {"attention.key_length", 64},
                        {"attention.sliding_window", 128},
                        {"attention.layer_norm_rms_epsilon", 1e-5},
                        {"expert_used_count", 4},
                        {"rope.freq_base", 150000.0}});
  if (!mapping.has_rope_settings()) {
    mapping.set_defaults({{"rope.scaling.type", "yarn"},
                          {"rope.scaling.factor", 32.0},
                          {"rope.scaling.yarn_truncate", false},
                          {"rope.scaling.original_context_length", 4096}});
  }
  mapping.map_tensors({{"attn_sinks", "self_attn.sinks"},
                       {"post_attention_norm", "post_attention_layernorm"},
                       {"ffn_gate_inp", "mlp.router"}});
  for (const std::string part : {"", "_blocks", "_scales", "_bias"}) {
    mapping.tensors["ffn_gate_up_exps" + part] = "mlp.experts.gate_up_proj" + part;
    mapping.tensors["ffn_down_exps" + part] = "mlp.experts.down_proj" + part;
  }
  mapping.transposed = {"ffn_gate_up_exps", "ffn_down_exps"};
  mapping.biased = {"ffn_gate_inp", "ffn_gate_up_exps", "ffn_down_exps"};
  mapping.bias_if("attention_bias", true, {"attn_q", "attn_k", "attn_v", "attn_output"});
}

void amend(Model& m, GgufBuilder& builder) {
  builder.drop("_exps");
  const int width = m.size("embedding_length");
  const int hidden = m.size("expert_feed_forward_length");
  for (const Layer& l : m.layers()) {
    const auto put = [&](const std::string& name, const std::vector<Weights>& bank) {
      for (const Weights& one : bank) {
        builder.stacks[name + ".weight"].push_back(one.matrix);
        builder.stacks[name + ".bias"].push_back(tensor_of({one.matrix.rows()}, one.bias));
      }
    };
    put(gguf_name(l, "ffn_gate_exps"), gates_or_ups(l, false, hidden, width));
    put(gguf_name(l, "ffn_up_exps"), gates_or_ups(l, true, hidden, width));
    put(gguf_name(l, "ffn_down_exps"), expert_bank(l, "ffn_down_exps", width, hidden));
  }
}

// Only LoRA adapters need this: `amend` has already split the model's own gate and up rows.
TensorParts layout(const Model& /*gguf*/, const std::string& name, int rows) {
  if (name != "ffn_gate_up_exps") return {{name}};
  return {{"ffn_gate_exps", runs_of(0, 1, rows / 2, 2)},
          {"ffn_up_exps", runs_of(1, 1, rows / 2, 2)}};
}

}  // namespace

Architectures list() { return {{"gpt-oss", record, {{"gpt_oss", map}}, {amend, layout}}}; }

}  // namespace puna::architectures::gpt_oss
