#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "weights/checkpoint/metadata.h"

namespace puna {

// A tensor whose name has one of these belongs to a vision or audio tower, which text never uses.
inline constexpr std::array kTowerNames = {
    "visual.",      "vision_tower.", "multi_modal_projector.",
    "audio_tower.", "embed_vision.", "embed_audio."};

// Maps GGUF's names, which model functions use, to those of a Hugging Face folder: setting keys
// without the architecture, and tensor names without "blk.N." or ".weight". In a folder's spelling,
// '|' separates alternatives, and the first one present is used.
struct FolderMapping {
  using Names = std::map<std::string, std::string, std::less<>>;
  using NameSet = std::set<std::string, std::less<>>;

  Metadata config;         // with the keys of text_config, if it has one, moved to the top
  Names keys = {};         // from GGUF's keys to config.json's
  Metadata settings = {};  // derived values, and defaults for config.json

  // A tensor is at root + layer prefix + "N." + its spelling, with or without ".weight". "{}" in a
  // spelling stands for an expert's number.
  std::vector<std::string> roots = {"model.", "model.language_model.", "language_model.model.",
                                    "language_model.", ""};
  Names layer_prefixes = {{"blk.", "layers."}};
  Names tensors = {};
  NameSet biased = {};      // the tensors that config.json gives a bias
  NameSet plus_one = {};    // norms stored as gain - 1, as Gemma's are
  NameSet transposed = {};  // matrices that are stored as [columns, rows]

  struct Key {
    std::string name;
    std::string spelling;
    std::optional<Metadata::Value> fallback = {};  // if config.json lacks the key, or has null
  };
  // Both overwrite earlier entries.
  void map_keys(const std::vector<Key>& more);
  void map_tensors(const Names& more);
  // Defaults for keys that config.json lacks. A key that it sets to null gets no default.
  void set_defaults(const Metadata::Entries& defaults);
  // Gives the tensors in `names` a bias if `flag` in config.json says so.
  void bias_if(std::string_view flag, bool fallback, const NameSet& names);
  // Fails unless the setting is absent or one of `allowed`.
  void require(std::string_view key, const std::vector<Metadata::Value>& allowed) const;
  // Fails unless the list of strings is absent, or holds only `allowed` ones.
  void require_each(std::string_view key, const NameSet& allowed) const;
  // Fails for a partial_rotary_factor other than 1, which transformers cannot apply to this model.
  void require_whole_rope() const;
  // Whether config.json has anything under rope_scaling or rope_parameters.
  bool has_rope_settings() const;
};

// Splits a spelling at each '|'.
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

// MoE: the router and the experts under "mlp.", stacked or one by one, with the usual keys.
void map_experts(FolderMapping& mapping);

}  // namespace puna
