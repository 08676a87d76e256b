#include "model.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

using namespace puna::llama;

namespace {

std::mutex open_mutex;
std::vector<std::weak_ptr<const llama_vocab>> open_vocabularies;

template <size_t kSize>
std::string text_in(const char (&field)[kSize]) {
  return {field, std::find(field, field + kSize, '\0')};
}

Scalar value_of(const llama_model_kv_override& entry) {
  if (entry.tag == kInteger) return entry.val_i64;
  if (entry.tag == kNumber && std::isfinite(entry.val_f64)) return entry.val_f64;
  if (entry.tag == kFlag) return entry.val_bool;
  if (entry.tag == kText) return text_in(entry.val_str);
  fail("the override of {} has no valid value", text_in(entry.key));
}

Overrides read_overrides(const llama_model_kv_override* entry) {
  Overrides all;
  for (; entry != nullptr && entry->key[0] != '\0'; ++entry)
    all.emplace(text_in(entry->key), value_of(*entry));
  return all;
}

llama_model* open(const char* path, const llama_model_params& params, const char* caller) {
  if (params.n_gpu_layers > 0 && this_system().gpus == 0)
    log(kLogInfo, caller, "n_gpu_layers has no effect, since there is no GPU that Puna can use");
  if (params.devices != nullptr || params.split_mode > kSplitByLayer)
    log(kLogWarning, caller, "devices and split_mode have no effect; Puna splits by layer");
  if (params.check_tensors)
    log(kLogWarning, caller, "check_tensors checks the tensors' sizes, but not their values");
  const auto model = std::make_shared<llama_model>(&required(path, "the path"), params);
  const std::lock_guard lock(open_mutex);
  std::erase_if(open_vocabularies, [](const auto& one) { return one.expired(); });
  open_vocabularies.push_back(model->vocabulary);
  model->self = model;
  return model.get();
}

}  // namespace

llama_model::llama_model(const char* file, const llama_model_params& given)
    : path(std::filesystem::absolute(file)),
      params(given),
      overrides(read_overrides(given.kv_overrides)),
      loaded(std::make_shared<LoadedModel>(file, overrides, params)),
      vocabulary(std::make_shared<llama_vocab>(loaded)) {
  params.progress_callback = nullptr;
  // The caller's list may be gone when a variant is loaded.
  if (given.tensor_split != nullptr)
    shares.assign(given.tensor_split, given.tensor_split + this_system().gpus);
  params.tensor_split = shares.empty() ? nullptr : shares.data();
  load_ms = milliseconds() - start_ms;
}

std::shared_ptr<const LoadedModel> llama_model::with(Overrides changes) {
  if (changes.empty() || !loaded->has_weights) return loaded;
  changes.insert(overrides.begin(), overrides.end());
  const std::lock_guard lock(mutex);
  std::shared_ptr<const LoadedModel> variant = variants[changes].lock();
  if (!variant) variants[changes] = variant = std::make_shared<LoadedModel>(path, changes, params);
  return variant;
}

std::optional<std::string> puna::llama::eos_for_template(std::string_view source) {
  const std::lock_guard lock(open_mutex);
  std::optional<std::string> eos;
  for (const auto& weak : open_vocabularies) {
    const auto one = weak.lock();
    const char* own = one ? one->model->metadata.text("tokenizer.chat_template") : nullptr;
    if (own == nullptr || own != source || one->eos == kNoToken) continue;
    if (eos && eos != one->piece(one->eos).bytes) return std::nullopt;
    eos = one->piece(one->eos).bytes;
  }
  return eos;
}

llama_model_params llama_model_default_params() {
  return {.n_gpu_layers = -1,
          .split_mode = kSplitByLayer,
          .load_mode = kUsualLoad,
          .lazy_mode = 1,
          .use_extra_bufts = true};
}

llama_model* llama_model_load_from_file(const char* path, llama_model_params params) {
  return guarded(nullptr, [&, caller = __func__] { return open(path, params, caller); });
}

llama_model* llama_model_load_from_splits(const char** paths, size_t count,
                                          llama_model_params params) {
  return guarded(nullptr, [&, caller = __func__] {
    const auto all = array(paths, int64_t(count), "the list of paths");
    if (all.empty()) fail("the list of paths is empty");
    const std::string_view first = &required(all[0], "a path");
    const std::string_view prefix = first.substr(0, first.rfind("-00001-of-"));
    for (size_t i = 0; i < count && count > 1; ++i) {
      if (&required(all[i], "a path") !=
          fmt::format("{}-{:05}-of-{:05}.gguf", prefix, i + 1, count))
        fail("{} is not named as llama_split_path names shard {} of {}", all[i], i + 1, count);
    }
    return open(all[0], params, caller);
  });
}

void llama_model_free(llama_model* model) {
  if (model != nullptr) std::shared_ptr<llama_model>().swap(model->self);
}
