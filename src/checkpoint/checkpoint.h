#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/memory.h"
#include "checkpoint/metadata.h"
#include "quant/tensor.h"

namespace puna {

using Tensors = std::map<std::string, Tensor, std::less<>>;

// A model on disk. Opening checks every size, offset and shard, and reads no weights.
struct Checkpoint {
  Path path;
  bool is_folder = false;
  Metadata metadata;  // of a folder: its config.json
  Tensors tensors;
  std::vector<Mapping> files;
};

// A GGUF file (any of its shards) or a Hugging Face folder.
Checkpoint open_checkpoint(const Path& path);

}  // namespace puna
