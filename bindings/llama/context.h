#pragma once

#include <array>

#include "batch.h"
#include "model.h"

struct llama_memory_i {
  llama_context& context;
};

// One of Puna's contexts gives either logits or embeddings, while llama.cpp's may give both. So
// this has one of each when it needs to, and the cache moves to the one that was last asked for.
struct llama_context {
  enum Output { kLogits, kEmbeddings };

  llama_context(std::shared_ptr<llama_model> owner, const llama_context_params& given);

  // The Puna context that holds the KV cache now; they throw if the model has no weights. After
  // `cache_to_edit`, the last batch cannot be run again for its other output.
  puna_context* cache() const;
  puna_context* cache_to_edit();
  puna_sequence_info sequence(llama_seq_id id) const;
  void check_sequence(llama_seq_id id) const;

  void process(puna::llama::Batch batch, llama_process_type type);
  // The results of the last batch, with no rows if it gave no such output.
  puna_results results(Output output);
  float* row(Output output, int32_t index);
  float* pooled(llama_seq_id id);

  void set_embeddings(bool gives_them);
  void set_adapters(std::span<llama_adapter_lora* const> chosen, std::span<const float> scales);

  std::shared_ptr<llama_model> model;
  std::shared_ptr<const puna::llama::LoadedModel> loaded;  // with the context's RoPE settings
  llama_context_params params;                             // with all defaults resolved
  uint32_t sequence_size = 0;
  bool is_causal;
  llama_memory_i memory{*this};
  llama_perf_context_data timings{};

 private:
  struct Adapters {
    std::vector<std::shared_ptr<puna_adapter>> handles;
    std::vector<float> scales;

    void apply_to(puna_context* context) const;
  };

  void settle_sizes();
  void settle_pooling();
  int threads() const;
  Output next_output() const;
  std::shared_ptr<puna_context> create(Output output) const;
  // Calls `compute` on the context for `output`, and moves the KV cache there unless it throws.
  void run_on(Output output, const std::function<void(puna_context*)>& compute);
  void run_again_for(Output output);

  const char* pooling_name_ = nullptr;  // null for the model's own
  std::array<std::shared_ptr<puna_context>, 2> contexts_;
  std::array<bool, 2> has_results_{};
  Output active_ = kLogits;
  Output preferred_ = kEmbeddings;  // computed first if the caller may ask for both
  bool offers_both_ = false;        // whether the last batch may be asked for both
  std::optional<puna::llama::Batch> last_batch_;
  std::map<llama_seq_id, std::vector<float>> pooled_;
  Adapters adapters_;
};
