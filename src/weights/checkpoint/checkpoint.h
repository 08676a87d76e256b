#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/memory.h"
#include "weights/checkpoint/metadata.h"
#include "weights/quant/tensor.h"

namespace puna {

using Tensors = std::map<std::string, Tensor, std::less<>>;

// A model on disk. Opening checks every size, offset and shard, and reads no weights.
struct Checkpoint {
  Path path;
  bool is_folder = false;
  Metadata metadata;  // for a folder, its config.json
  Tensors tensors;
  std::vector<Mapping> files;
  WatchedFiles watched;     // those, and the files of adapters that were merged in
  std::string config_text;  // a folder's config.json, as it was when the folder was opened

  // Maps a file for as long as the checkpoint lives.
  Bytes map_file(const Path& file);
  // Whether `file` is one of its shards, or a file in or below its folder that a model may need.
  bool owns(const Path& file) const;
  std::vector<Path> weight_paths;
  // The raw bytes of each GGUF metadata value, type tag first. Empty for other files.
  std::map<std::string, Bytes> stored_values;
};

// What to do about the weights of a Hugging Face folder. One that was fetched for its tokenizer has
// none, and may lack a config.json too.
enum class FolderWeights {
  required,
  optional,  // a folder with no safetensors file gives only its config.json, if it has one
  ignored,   // nothing in the folder is opened
};

// Opens a GGUF file (any of its shards), a file from before GGUF, or a Hugging Face folder.
Checkpoint open_checkpoint(const Path& path, FolderWeights weights = FolderWeights::required);

}  // namespace puna
