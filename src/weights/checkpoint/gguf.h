#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// The type tag of a metadata value.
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
  std::map<std::string, Bytes> stored_values;  // raw bytes, type tag first
  Tensors tensors;
  int shard = 0;
  int shards = 1;
  int64_t tensors_in_all_shards = 0;  // set only if `shards` > 1
};

// The end of a shard's file name: "-00001-of-00003.gguf" for index 0 of 3.
std::string shard_suffix(int64_t index, int64_t count);

// Reads version 2 or 3 of the format that ggml's docs/gguf.md specifies.
GgufFile read_gguf(Bytes file);

}  // namespace puna
