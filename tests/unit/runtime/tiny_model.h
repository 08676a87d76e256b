#pragma once

#include <deque>

#include "runtime/context/context.h"
#include "weights/quant/random.h"

namespace puna {

// A random Llama in several weight formats, held in memory.
class TinyModel {
 public:
  static constexpr int kVocabulary = 12;

  TinyModel() {
    Metadata& metadata = checkpoint_.metadata;
    metadata.set("general.architecture", std::string("llama"));
    for (const auto& [key, value] : {std::pair{"block_count", 2},
                                     {"context_length", 1000},
                                     {"embedding_length", 64},
                                     {"feed_forward_length", 256},
                                     {"attention.head_count", 4},
                                     {"attention.head_count_kv", 2}}) {
      metadata.set(std::string("llama.") + key, int64_t{value});
    }
    metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
    add("token_embd", kQ8_0, {kVocabulary, 64});
    add("output_norm", kF32, {64});
    for (const std::string layer : {"blk.0.", "blk.1."}) {
      add(layer + "attn_norm", kF32, {64});
      add(layer + "attn_q", kQ4_0, {64, 64});
      add(layer + "attn_k", kQ5_0, {32, 64});
      add(layer + "attn_v", kBF16, {32, 64});
      add(layer + "attn_output", kF16, {64, 64});
      add(layer + "ffn_norm", kF32, {64});
      add(layer + "ffn_gate", kQ8_0, {256, 64});
      add(layer + "ffn_up", kQ4_0, {256, 64});
      add(layer + "ffn_down", kQ6_K, {64, 256});
    }
    recorded = record_model(checkpoint_);
  }

  RecordedModel recorded;

  const Checkpoint& checkpoint() const { return checkpoint_; }

 private:
  void add(const std::string& name, const Format& format, const Shape& shape) {
    Tensor tensor{name + ".weight", &format, shape};
    tensor.bytes =
        storage_.emplace_back(random_weights(format, tensor.weights(), 1, storage_.size()));
    checkpoint_.tensors.emplace(tensor.name, tensor);
  }

  Checkpoint checkpoint_;
  std::deque<std::vector<uint8_t>> storage_;
};

}  // namespace puna
