#include <filesystem>

#include "model.h"

using namespace puna::llama;

namespace {

const llama_adapter_lora& own(const llama_adapter_lora* adapter) {
  return required(adapter, "the adapter");
}

}  // namespace

llama_adapter_lora::llama_adapter_lora(llama_model& for_model, const char* file)
    : model(for_model),
      path(std::filesystem::absolute(file)),
      handle(made(puna_adapter_free, puna_adapter_load, model.loaded->handle.get(), file)),
      metadata([adapter = handle.get()](const char* key, puna_buffer* json) {
        return puna_adapter_metadata(adapter, key, json);
      }) {}

std::shared_ptr<puna_adapter> llama_adapter_lora::handle_for(const LoadedModel& loaded) const {
  if (&loaded == model.loaded.get()) return handle;
  return made(puna_adapter_free, puna_adapter_load, loaded.handle.get(), path.c_str());
}

llama_adapter_lora* llama_adapter_lora_init(llama_model* model, const char* path) {
  return guarded(nullptr, [&] {
    const std::lock_guard lock(required(model, "the model").mutex);
    return &model->adapters.emplace_back(*model, &required(path, "the path"));
  });
}

void llama_adapter_lora_free(llama_adapter_lora* adapter) {
  if (adapter == nullptr) return;
  llama_model& model = adapter->model;
  const std::lock_guard lock(model.mutex);
  model.adapters.remove_if([&](const llama_adapter_lora& one) { return &one == adapter; });
}

int32_t llama_adapter_meta_count(const llama_adapter_lora* adapter) {
  return guarded(-1, [&] { return own(adapter).metadata.count(); });
}

int32_t llama_adapter_meta_val_str(const llama_adapter_lora* adapter, const char* key, char* buffer,
                                   size_t capacity) {
  return guarded(-1, [&] { return own(adapter).metadata.copy_value(key, buffer, capacity); });
}

int32_t llama_adapter_meta_key_by_index(const llama_adapter_lora* adapter, int32_t index,
                                        char* buffer, size_t capacity) {
  return guarded(-1, [&] { return own(adapter).metadata.copy_key_at(index, buffer, capacity); });
}

int32_t llama_adapter_meta_val_str_by_index(const llama_adapter_lora* adapter, int32_t index,
                                            char* buffer, size_t capacity) {
  return guarded(-1, [&] { return own(adapter).metadata.copy_value_at(index, buffer, capacity); });
}

// Puna loads no activated LoRA.
uint64_t llama_adapter_get_alora_n_invocation_tokens(const llama_adapter_lora* /*adapter*/) {
  return 0;
}

const llama_token* llama_adapter_get_alora_invocation_tokens(
    const llama_adapter_lora* /*adapter*/) {
  return nullptr;
}
