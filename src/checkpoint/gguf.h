#pragma once

#include "checkpoint/checkpoint.h"

namespace puna {

struct GgufFile {
  Metadata metadata;
  Tensors tensors;
  int shard = 0;
  int shards = 1;
  int64_t tensors_in_all_shards = 0;  // only of a shard
};

// Reads version 2 or 3 of the format that ggml's docs/gguf.md specifies.
GgufFile read_gguf(Bytes file);

}  // namespace puna
