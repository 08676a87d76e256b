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

// `tensor_split` as Puna's gpu_shares. Empty if all are zero, which leaves the choice to Puna.
std::string shares_of(const float* tensor_split) {
  std::string shares;
  bool has_any = false;
  for (int i = 0; tensor_split != nullptr && i < this_system().gpus; ++i) {
    shares += fmt::format("{}{}", i > 0 ? "," : "", tensor_split[i]);
    has_any = has_any || tensor_split[i] != 0;
  }
  return has_any ? shares : "";
}

std::shared_ptr<puna_model> load(const std::string& path, const Overrides& overrides,
                                 llama_model_params params) {
  if (std::filesystem::is_directory(path))
    fail("{} is a folder; make a GGUF file of it with `puna quantize`", path);
  const std::string json = json_of(overrides);
  const bool uses_gpus = params.n_gpu_layers != 0 && this_system().gpus > 0;
  const bool splits = params.split_mode != kNoSplit;
  const std::string devices = !uses_gpus || (!splits && params.main_gpu < 0) ? "cpu"
                              : splits                                       ? "auto"
                                       : fmt::format("cuda:{}", params.main_gpu);
  const std::string shares = uses_gpus && splits ? shares_of(params.tensor_split) : "";
  const puna_model_options options{
      .size = sizeof options,
      .weights = params.vocab_only || params.no_alloc ? PUNA_WEIGHTS_NONE
                 : params.use_extra_bufts             ? PUNA_WEIGHTS_PACKED
                                                      : PUNA_WEIGHTS_MAPPED,
      .devices = devices.c_str(),
      .overrides = json.c_str(),
      .progress = params.progress_callback != nullptr ? report_progress : nullptr,
      .progress_data = &params,
      .gpu_layers = devices == "cpu" || params.n_gpu_layers == -1 ? 0
                    : params.n_gpu_layers < 0                     ? PUNA_ALL
                                                                  : params.n_gpu_layers,
      .gpu_shares = shares.empty() ? nullptr : shares.c_str()};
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
