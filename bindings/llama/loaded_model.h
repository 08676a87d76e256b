#pragma once

#include "metadata.h"

namespace puna::llama {

// One of Puna's models, with what it tells of itself.
struct LoadedModel {
  LoadedModel(const std::string& path, const Overrides& overrides,
              const llama_model_params& params);

  bool has(uint32_t trait) const { return (info.traits & trait) != 0; }
  // These two put the architecture before the key.
  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture, name); }
  double setting(std::string_view name, double usual) const {
    return metadata.number(key(name)).value_or(usual);
  }
  // A setting that is a whole number. A file with no tensors has had none of its keys checked.
  int32_t size(std::string_view name, int32_t usual) const;

  std::shared_ptr<puna_model> handle;
  Metadata metadata;
  puna_model_info info{sizeof info};
  std::string architecture;
  bool has_weights;
};

}  // namespace puna::llama
