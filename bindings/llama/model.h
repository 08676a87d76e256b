#pragma once

#include <list>

#include "vocabulary.h"

struct llama_adapter_lora {
  llama_adapter_lora(llama_model& for_model, const char* file);

  // Puna ties an adapter to one model, so this loads it again for a variant with other overrides.
  std::shared_ptr<puna_adapter> handle_for(const puna::llama::LoadedModel& loaded) const;

  llama_model& model;
  std::string path;
  std::shared_ptr<puna_adapter> handle;
  puna::llama::Metadata metadata;
};

// Its contexts keep it alive.
struct llama_model : std::enable_shared_from_this<llama_model> {
  llama_model(const char* file, const llama_model_params& given);

  // The model with more overrides. It is loaded again, unless a context already uses that variant.
  std::shared_ptr<const puna::llama::LoadedModel> with(puna::llama::Overrides changes);

  double start_ms = puna::llama::milliseconds();
  double load_ms = 0;
  std::string path;
  llama_model_params params;
  std::vector<float> shares;  // params.tensor_split points here
  puna::llama::Overrides overrides;
  std::shared_ptr<const puna::llama::LoadedModel> loaded;
  std::shared_ptr<const llama_vocab> vocabulary;
  std::shared_ptr<llama_model> self;  // until the caller frees it

  std::mutex mutex;  // guards the two below
  std::list<llama_adapter_lora> adapters;
  std::map<puna::llama::Overrides, std::weak_ptr<const puna::llama::LoadedModel>> variants;
};

namespace puna::llama {

// The spelling of EOS in a loaded model that has this chat template.
std::optional<std::string> eos_for_template(std::string_view source);

// What a context's RoPE and attention parameters change in its model's keys.
Overrides overrides_for(const llama_context_params& params, const llama_model& model);

}  // namespace puna::llama
