#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Of a key's value.
enum class GgufType : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  string,
  array,
  u64,
  i64,
  f64
};

struct GgufFile {
  Metadata metadata;
  std::map<std::string, Bytes> stored_values;  // as they lie in the file, each after its type
  Tensors tensors;
  int shard = 0;
  int shards = 1;
  int64_t tensors_in_all_shards = 0;  // only of a shard
};

// How the name of a shard ends. The first is number 0.
std::string shard_suffix(int64_t index, int64_t count);

// Reads version 2 or 3 of the format that ggml's docs/gguf.md specifies.
GgufFile read_gguf(Bytes file);

}  // namespace puna
