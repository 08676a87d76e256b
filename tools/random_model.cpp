// Writes a GGUF file with random weights, in the shape of a well-known model. Speed depends on
// shapes and types alone, so it stands in for the real one in a benchmark. Its text is noise.
#include <cstdio>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "weights/checkpoint/gguf_writer.h"
#include "weights/quant/random.h"

namespace puna {
namespace {

struct ModelShape {
  std::string_view name;
  std::string_view architecture;
  int64_t layers, width, ffn, heads, kv_heads, head_size, vocabulary;
  bool is_tied;
  int64_t experts = 0;
  int64_t delta_heads = 0;  // in three of every four layers
};

constexpr int64_t kExpertsUsed = 8;
constexpr int64_t kDeltaHeadSize = 128;
constexpr int64_t kTaps = 4;

constexpr ModelShape kShapes[] = {
    {"tiny", "llama", 2, 256, 768, 4, 2, 64, 400, true},
    {"tiny-moe", "qwen3moe", 6, 512, 256, 8, 2, 64, 400, true, 128},
    {"smollm2-1.7b", "llama", 24, 2048, 8192, 32, 32, 64, 49152, true},
    {"llama-1b", "llama", 16, 2048, 8192, 32, 8, 64, 128256, true},
    {"llama-8b", "llama", 32, 4096, 14336, 32, 8, 128, 128256, false},
    {"qwen3-0.6b", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936, true},
    {"qwen3-2-layers", "qwen3", 2, 1024, 3072, 16, 8, 128, 4096, true},
    // Qwen3-30B-A3B, cut from 48 layers to 6.
    {"qwen3-moe", "qwen3moe", 6, 2048, 768, 32, 4, 128, 151936, false, 128},
    {"qwen35-0.8b", "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, true, 0, 16},
};

void add_vocabulary(Metadata& metadata, size_t size) {
  enum Kind { normal = 1, unknown = 2, control = 3, byte = 6 };
  Metadata::Strings tokens = {"<unk>", "<s>", "</s>"};
  Metadata::Integers kinds = {unknown, control, control};
  for (int value = 0; value < 256; ++value) tokens.push_back(fmt::format("<0x{:02X}>", value));
  kinds.resize(tokens.size(), byte);
  while (tokens.size() < size) tokens.push_back(fmt::format("\u2581w{}", tokens.size()));
  kinds.resize(size, normal);
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(kinds));
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers(size));
  metadata.set("tokenizer.ggml.unknown_token_id", int64_t{0});
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{1});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{2});
}

Metadata metadata_of(const ModelShape& shape) {
  Metadata metadata;
  metadata.set("general.architecture", std::string(shape.architecture));
  metadata.set("general.name", fmt::format("random weights, {} shape", shape.name));
  const auto set = [&](std::string_view key, const Metadata::Value& value) {
    metadata.set(fmt::format("{}.{}", shape.architecture, key), value);
  };
  set("context_length", int64_t{65536});
  set("block_count", shape.layers);
  set("embedding_length", shape.width);
  set("feed_forward_length", shape.ffn);
  set("attention.head_count", shape.heads);
  set("attention.head_count_kv", shape.kv_heads);
  set("attention.key_length", shape.head_size);
  set("attention.value_length", shape.head_size);
  set("attention.layer_norm_rms_epsilon", 1e-5);
  set("rope.dimension_count", shape.delta_heads > 0 ? shape.head_size / 4 : shape.head_size);
  set("rope.freq_base", 500000.0);
  if (shape.experts > 0) {
    set("expert_count", shape.experts);
    set("expert_used_count", kExpertsUsed);
    set("expert_feed_forward_length", shape.ffn);
  }
  if (shape.delta_heads > 0) {
    set("rope.dimension_sections", Metadata::Integers{11, 11, 10, 0});
    set("full_attention_interval", int64_t{4});
    set("ssm.conv_kernel", kTaps);
    set("ssm.state_size", kDeltaHeadSize);
    set("ssm.group_count", shape.delta_heads);
    set("ssm.time_step_rank", shape.delta_heads);
    set("ssm.inner_size", shape.delta_heads * kDeltaHeadSize);
  }
  add_vocabulary(metadata, shape.vocabulary);
  return metadata;
}

struct Types {
  const Format& body;
  const Format& head;
  bool is_mix = false;  // as Q4_K_M is, with the head's type for half of the values and downs

  const Format* of(std::string_view name, int64_t layer, int64_t layers) const {
    const bool is_favoured =
        layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
    return is_mix && is_favoured && (name.starts_with("attn_v") || name.starts_with("ffn_down"))
               ? &head
               : &body;
  }
};

std::vector<Tensor> tensors_of(const ModelShape& s, const Types& types) {
  const Format& body = types.body;
  const Format& head = types.head;
  std::vector<Tensor> tensors = {
      {"token_embd.weight", s.is_tied ? &head : &body, {s.vocabulary, s.width}},
      {"output_norm.weight", &kF32, {s.width}}};
  if (!s.is_tied) tensors.push_back({"output.weight", &head, {s.vocabulary, s.width}});
  const bool is_hybrid = s.delta_heads > 0;
  for (int layer = 0; layer < s.layers; ++layer) {
    const auto add = [&](std::string_view name, const Shape& shape, bool is_float = false) {
      tensors.push_back({fmt::format("blk.{}.{}", layer, name),
                         is_float || shape.size() == 1 ? &kF32 : types.of(name, layer, s.layers),
                         shape});
    };
    add("attn_norm.weight", {s.width});
    if (is_hybrid && layer % 4 != 3) {
      const int64_t inner = s.delta_heads * kDeltaHeadSize;
      add("attn_qkv.weight", {3 * inner, s.width});
      add("attn_gate.weight", {inner, s.width});
      add("ssm_alpha.weight", {s.delta_heads, s.width});
      add("ssm_beta.weight", {s.delta_heads, s.width});
      add("ssm_conv1d.weight", {3 * inner, kTaps}, true);
      add("ssm_a", {s.delta_heads});
      add("ssm_dt.bias", {s.delta_heads});
      add("ssm_norm.weight", {kDeltaHeadSize});
      add("ssm_out.weight", {s.width, inner});
    } else {
      add("attn_q.weight", {(is_hybrid ? 2 : 1) * s.heads * s.head_size, s.width});
      add("attn_k.weight", {s.kv_heads * s.head_size, s.width});
      add("attn_v.weight", {s.kv_heads * s.head_size, s.width});
      add("attn_output.weight", {s.width, s.heads * s.head_size});
      if (s.architecture != "llama") {
        add("attn_q_norm.weight", {s.head_size});
        add("attn_k_norm.weight", {s.head_size});
      }
    }
    add(is_hybrid ? "post_attention_norm.weight" : "ffn_norm.weight", {s.width});
    if (s.experts > 0) {
      add("ffn_gate_inp.weight", {s.experts, s.width}, true);
      add("ffn_gate_exps.weight", {s.experts, s.ffn, s.width});
      add("ffn_up_exps.weight", {s.experts, s.ffn, s.width});
      add("ffn_down_exps.weight", {s.experts, s.width, s.ffn});
    } else {
      add("ffn_gate.weight", {s.ffn, s.width});
      add("ffn_up.weight", {s.ffn, s.width});
      add("ffn_down.weight", {s.width, s.ffn});
    }
  }
  return tensors;
}

// Drawing a block takes many tries, so matrices are made of runs from a small stock.
class Stock {
 public:
  explicit Stock(const Format& format)
      : run_weights_(std::max(format.block_weights, 32)),
        run_bytes_(format.bytes_for(run_weights_)) {
    std::vector<float> decoded(run_weights_);
    double total = 0;
    for (uint64_t seed = 0; runs_.size() < kRuns * run_bytes_; ++seed) {
      const std::vector<uint8_t> run = random_weights(format, run_weights_, kMagnitude, seed);
      format.decode(run.data(), decoded);
      const double sum = std::accumulate(decoded.begin(), decoded.end(), 0.0);
      // Weights that lean one way would make all tokens alike.
      if (sum * total > 0) continue;
      total += sum;
      runs_.append(run.begin(), run.end());
    }
  }

  void append(int64_t weights, std::mt19937_64& random, std::string& out) const {
    for (; weights > 0; weights -= run_weights_)
      out.append(runs_, random() % kRuns * run_bytes_, run_bytes_);
  }

 private:
  static constexpr size_t kRuns = 1024;
  static constexpr float kMagnitude = 0.06F;

  int run_weights_;
  size_t run_bytes_;
  std::string runs_;
};

void write_model(const ModelShape& shape, const Types& types, const Path& path) {
  const std::vector<Tensor> tensors = tensors_of(shape, types);
  AtomicFile file(path);
  file.write(gguf_header(metadata_of(shape), tensors));
  std::map<const Format*, Stock> stocks;
  std::mt19937_64 random;
  std::string data;
  for (const Tensor& tensor : tensors) {
    data.clear();
    if (tensor.shape.size() == 1) {
      // Gains of one, and decays that forget slowly.
      const std::vector<float> values(tensor.weights(),
                                      tensor.name.ends_with("ssm_a") ? -0.05F : 1);
      data.append(reinterpret_cast<const char*>(values.data()), tensor.size());
    } else {
      stocks.try_emplace(tensor.format, *tensor.format)
          .first->second.append(tensor.weights(), random, data);
    }
    data.resize(round_up(tensor.size(), kGgufAlignment));
    file.write(data);
  }
  file.commit();
}

const Format& format_named(std::string_view name) {
  const Format* format = find_format(name);
  if (format == nullptr || !format->is_supported()) {
    fail("there is no type {}; types are in capitals, such as Q4_0", quote(name));
  }
  return *format;
}

int run(const std::vector<std::string_view>& arguments) {
  std::string usage = "usage: random-model SHAPE TYPE FILE [OUTPUT-TYPE]\nshapes:";
  for (const ModelShape& shape : kShapes) {
    usage += fmt::format(" {}", shape.name);
    if (arguments.size() < 3 || arguments.size() > 4 || arguments[0] != shape.name) continue;
    const bool is_mix = arguments[1] == "Q4_K_M";
    const Format& body = is_mix ? kQ4_K : format_named(arguments[1]);
    const Format& head = arguments.size() == 4 ? format_named(arguments[3]) : is_mix ? kQ6_K : body;
    write_model(shape, {body, head, is_mix}, arguments[2]);
    return 0;
  }
  usage += "\ntypes: Q4_K_M";
  for (const Format* format : supported_formats()) usage += fmt::format(" {}", format->name);
  fmt::print(stderr, "{}\n", usage);
  return 2;
}

}  // namespace
}  // namespace puna

int main(int argc, char** argv) {
  try {
    return puna::run({argv + 1, argv + argc});
  } catch (const puna::Error& error) {
    fmt::print(stderr, "random-model: {}\n", error.what());
    return 1;
  }
}
