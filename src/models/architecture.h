#pragma once

#include <string_view>
#include <vector>

#include "models/mapping/gguf_builder.h"
#include "models/mapping/gguf_layout.h"
#include "models/model.h"

namespace puna {

// How a folder of this architecture becomes a GGUF, where that takes more than renaming.
struct Conversion {
  void (*amend)(Model& folder, GgufBuilder& builder) = nullptr;
  Layout layout = plain_layout;
};

// One model architecture: how to record it, and how to read Hugging Face folders of it.
struct Architecture {
  struct FolderType {
    std::string_view model_type;  // in config.json, or in its text_config
    void (*map)(FolderMapping& mapping);
  };

  std::string_view name;         // GGUF's general.architecture
  void (*record)(Model& model);  // the model function: records the forward pass
  std::vector<FolderType> folder_types = {};
  Conversion conversion = {};
};

// Each file architectures/NAME.cpp defines `Architectures list()` in a namespace of its own,
// `puna::architectures::NAME`. The build finds the files, and the registry calls each `list`.
using Architectures = std::vector<Architecture>;

Architecture architecture_named(const std::string& wanted);

}  // namespace puna
