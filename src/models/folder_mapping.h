#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/metadata.h"

namespace puna {

// How a Hugging Face folder spells what a model function asks for. Model functions use GGUF's
// names: setting keys without the architecture, and tensor names without "blk.N." or ".weight".
struct FolderMapping {
  using Names = std::map<std::string, std::string, std::less<>>;

  const Metadata& config;
  Names keys = {};         // to keys of config.json
  Metadata settings = {};  // worked out here, or the default where config.json lacks the key
  Names tensors = {};
  std::string layer_prefix = "model.layers.";
  std::set<std::string, std::less<>> biased = {};  // the tensors that config.json gives a bias
  std::vector<std::string> unused_suffixes = {};
};

// What Llama and the many decoders modelled on it share.
void map_decoder(FolderMapping& mapping);

// Gives a window of `sliding_window` to the layers that `layer_types` names or, without that list,
// to those from `first_layer` on.
void map_sliding_window(FolderMapping& mapping, int64_t first_layer);

}  // namespace puna
