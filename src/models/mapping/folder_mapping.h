#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "weights/checkpoint/metadata.h"

namespace puna {

// How a Hugging Face folder spells what a model function asks for. Model functions use GGUF's
// names: setting keys without the architecture, and tensor names without "blk.N." or ".weight". In
// a spelling,
// '|' separates alternatives, of which the first that the folder has counts.
struct FolderMapping {
  using Names = std::map<std::string, std::string, std::less<>>;
  using NameSet = std::set<std::string, std::less<>>;

  Metadata config;         // with the keys of text_config, if it has one, moved to the top
  Names keys = {};         // to keys of config.json
  Metadata settings = {};  // worked out here, or the default where config.json lacks the key

  // A tensor is at root + layer prefix + "N." + its spelling, with or without ".weight". "{}" in a
  // spelling stands for an expert's number.
  std::vector<std::string> roots = {"model.", "model.language_model.", "language_model.model.",
                                    "language_model.", ""};
  Names layer_prefixes = {{"blk.", "layers."}};
  Names tensors = {};
  NameSet biased = {};      // the tensors that config.json gives a bias
  NameSet plus_one = {};    // norms that store their gain less one
  NameSet transposed = {};  // matrices that are stored as [columns, rows]

  // These overwrite.
  void map_keys(const Names& more);
  void map_tensors(const Names& more);
  // Gives these a bias if the flag in config.json says so.
  void bias_if(std::string_view flag, bool fallback, const NameSet& names);
  // Fails unless the setting is absent or one of `allowed`.
  void require(std::string_view key, const std::vector<Metadata::Value>& allowed) const;
};

// The alternatives of a spelling.
std::vector<std::string> alternatives(std::string_view spelling);

// What Llama and the many decoders modelled on it share, RoPE included.
void map_decoder(FolderMapping& mapping, int64_t default_context_length);

// Reads one set of RoPE settings: of all layers or, where config.json nests them, of `layer_type`.
// `suffix` ends their GGUF keys, as "_swa" does.
void map_rope(FolderMapping& mapping, std::string_view layer_type = "full_attention",
              const std::string& suffix = "");

// Gives a window of `sliding_window` to the layers that `layer_types` names or, without that list,
// to those from `first_layer` on.
void map_sliding_window(FolderMapping& mapping, int64_t first_layer);

// The router and the experts under "mlp.", stacked or one by one, with the usual keys.
void map_experts(FolderMapping& mapping);

}  // namespace puna
