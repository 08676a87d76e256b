#include "api/library.h"

#include <random>

#include "support/tiny_vocabulary.h"
#include "weights/checkpoint/gguf_writer.h"
#include "weights/quant/random.h"

namespace {

thread_local int64_t allocations_left = -1;
thread_local size_t least_failing_bytes = 0;

}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new(size_t size) {
  if (size >= least_failing_bytes && allocations_left-- == 0) throw std::bad_alloc();
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace puna {
namespace {

std::string gguf(const Metadata& metadata, const std::vector<Tensor>& tensors, unsigned seed) {
  std::string bytes = gguf_header(metadata, tensors);
  for (const Tensor& tensor : tensors) {
    const std::vector<uint8_t> weights = random_weights(
        *tensor.format, tensor.weights(),
        tensor.shape.size() == 1 || tensor.name.find("attn_") != std::string::npos ? 1 : 0.2F,
        seed * 1000 + bytes.size());
    bytes.append(weights.begin(), weights.end()).append(gguf_padding(tensor));
  }
  return bytes;
}

}  // namespace

Path write_model(const TemporaryFolder& folder, int layers, unsigned seed) {
  Metadata metadata = vocabulary();
  metadata.set("general.architecture", std::string("llama"));
  for (const auto& [key, value] : {std::pair{"block_count", layers},
                                   {"context_length", 1000},
                                   {"embedding_length", 64},
                                   {"feed_forward_length", 64},
                                   {"attention.head_count", 2}}) {
    metadata.set(std::string("llama.") + key, int64_t{value});
  }
  metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5);
  std::vector<Tensor> tensors = {{"token_embd.weight", &kF16, {12, 64}},
                                 {"output_norm.weight", &kF32, {64}}};
  for (int layer = 0; layer < layers; ++layer) {
    for (const std::string name : {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output",
                                   "ffn_norm", "ffn_gate", "ffn_up", "ffn_down"}) {
      const bool is_norm = name.ends_with("norm");
      tensors.push_back({fmt::format("blk.{}.{}.weight", layer, name), is_norm ? &kF32 : &kF16,
                         is_norm ? Shape{64} : Shape{64, 64}});
    }
  }
  return folder.write(fmt::format("model-{}-{}.gguf", layers, seed), gguf(metadata, tensors, seed));
}

Path write_adapter(const TemporaryFolder& folder) {
  Metadata metadata;
  metadata.set("general.architecture", std::string("llama"));
  metadata.set("general.type", std::string("adapter"));
  metadata.set("adapter.type", std::string("lora"));
  metadata.set("adapter.lora.alpha", 4.0);
  return folder.write("adapter.gguf", gguf(metadata,
                                           {{"blk.1.ffn_up.weight.lora_a", &kF32, {4, 64}},
                                            {"blk.1.ffn_up.weight.lora_b", &kF32, {64, 4}}},
                                           1));
}

Tokens random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (puna_token& token : tokens) token = Token(kA + random() % 8);
  return tokens;
}

std::string take(puna_buffer& buffer) {
  std::string text(static_cast<const char*>(buffer.data), buffer.size);
  puna_buffer_free(&buffer);
  return text;
}

void fail_each_allocation(const std::function<puna_status()>& body,
                          const std::function<void()>& check, size_t least_bytes) {
  least_failing_bytes = least_bytes;
  for (int allowed = 0;; ++allowed) {
    allocations_left = allowed;
    const puna_status status = body();
    allocations_left = -1;
    if (status == PUNA_OK) {
      EXPECT_GT(allowed, 0);
      return;
    }
    ASSERT_EQ(status, PUNA_NO_MEMORY) << puna_last_error();
    check();
  }
}

Owned<puna_model> Library::load(const Path& file, puna_model_options options) {
  options.size = sizeof options;
  puna_model* made = nullptr;
  EXPECT_OK(puna_model_load(file.c_str(), &options, &made));
  return {made, puna_model_free};
}

Owned<puna_context> Library::context_of(const Owned<puna_model>& from,
                                        puna_context_options options) {
  options.size = sizeof options;
  options.threads = 1;
  puna_context* made = nullptr;
  EXPECT_OK(puna_context_create(from.get(), &options, &made));
  return {made, puna_context_free};
}

puna_status Library::try_to_add(const Owned<puna_context>& to, const Tokens& tokens, int sequence) {
  std::array<int, 2000> sequences{};
  sequences.fill(sequence);
  const puna_batch batch{.size = sizeof batch,
                         .rows = tokens.size(),
                         .tokens = tokens.data(),
                         .sequences = sequences.data()};
  return puna_decode(to.get(), &batch);
}

Floats Library::add(const Owned<puna_context>& to, const Tokens& tokens, int sequence) {
  EXPECT_OK(try_to_add(to, tokens, sequence));
  return results(to);
}

Floats Library::results(const Owned<puna_context>& of) {
  puna_results found{sizeof found};
  EXPECT_OK(puna_get_results(of.get(), &found));
  return {found.values, found.values + found.rows * found.width};
}

std::string Library::save(const Owned<puna_context>& of, int sequence) {
  size_t size = 0;
  EXPECT_OK(puna_state_save(of.get(), sequence, nullptr, 0, &size));
  std::string state(size, ' ');
  EXPECT_OK(puna_state_save(of.get(), sequence, state.data(), size, &size));
  return state;
}

}  // namespace puna
