#include "loaded_model.h"

#include <algorithm>
#include <filesystem>

namespace puna::llama {
namespace {

constexpr const char* kCaller = "llama_model_load";

int32_t report_progress(void* data, const char* /*stage*/, double fraction) {
  const auto& params = *static_cast<const llama_model_params*>(data);
  return params.progress_callback(float(fraction), params.progress_callback_user_data) ? 0 : 1;
}

std::shared_ptr<puna_model> load(const std::string& path, const Overrides& overrides,
                                 llama_model_params params) {
  if (std::filesystem::is_directory(path))
    fail("{} is a folder; make a GGUF file of it with `puna quantize`", path);
  const std::string json = json_of(overrides);
  const puna_model_options options{
      .size = sizeof options,
      .weights = params.vocab_only || params.no_alloc ? PUNA_WEIGHTS_NONE
                 : params.use_extra_bufts             ? PUNA_WEIGHTS_PACKED
                                                      : PUNA_WEIGHTS_MAPPED,
      .overrides = json.c_str(),
      .progress = params.progress_callback != nullptr ? report_progress : nullptr,
      .progress_data = &params};
  return made(puna_model_free, puna_model_load, path.c_str(), &options);
}

}  // namespace

LoadedModel::LoadedModel(const std::string& path, const Overrides& overrides,
                         const llama_model_params& params)
    : handle(load(path, overrides, params)),
      metadata([model = handle.get()](const char* name, puna_buffer* json) {
        return puna_model_metadata(model, name, json);
      }),
      has_weights(!params.vocab_only && !params.no_alloc) {
  check(puna_model_get_info(handle.get(), &info));
  const char* named = metadata.text("general.architecture");
  architecture = named != nullptr ? named : info.architecture;
  const bool locks = params.load_mode == kLocked || params.load_mode == kMappedAndLocked;
  if (has_weights && locks && puna_model_lock(handle.get()) != PUNA_OK)
    log(kLogWarning, kCaller, puna_last_error());
}

int32_t LoadedModel::size(std::string_view name, int32_t usual) const {
  return int32_t(std::clamp<double>(setting(name, usual), INT32_MIN, INT32_MAX));
}

}  // namespace puna::llama
