#pragma once

#include <string_view>
#include <vector>

#include "models/model.h"

namespace puna {

struct Architecture {
  struct FolderType {
    std::string_view model_type;  // in config.json, or in its text_config
    void (*map)(FolderMapping& mapping);
  };

  std::string_view name;  // GGUF's general.architecture
  void (*record)(Model& model);
  std::vector<FolderType> folder_types = {};
};

// The file architectures/NAME.cpp defines `Architectures architectures::NAME()`. The build lists
// them.
using Architectures = std::vector<Architecture>;

}  // namespace puna
