#pragma once

#include "metadata.h"

namespace puna::llama {

// A puna_model, with its metadata and info.
struct LoadedModel {
  LoadedModel(const std::string& path, const Overrides& overrides,
              const llama_model_params& params);

  bool has(uint32_t trait) const { return (info.traits & trait) != 0; }
  // These two put the architecture before the key.
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture, name); }
  double setting(std::string_view name, double usual) const {
    return metadata.number(key(name)).value_or(usual);
  }
  // A whole-number setting, clamped, since nothing has checked the keys of a file with no tensors.
  int32_t size(std::string_view name, int32_t usual) const;

  std::shared_ptr<puna_model> handle;
  Metadata metadata;
  puna_model_info info{sizeof info};
  std::string architecture;
  bool has_weights;
};

}  // namespace puna::llama
