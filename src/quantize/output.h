#pragma once

#include "quantize/mixes.h"
#include "weights/checkpoint/gguf_writer.h"

namespace puna {

// The files that a model with other types comes to. Its settings stay as they are, byte for byte.
class OutputLayout {
 public:
  struct Shard {
    Path path;
    std::string header;
    std::vector<Tensor> tensors;  // with no bytes
    uint64_t bytes = 0;
  };

  // `mix` may be null. A shard has up to `shard_bytes`, or else only one tensor; 0 is
  // for all.
  OutputLayout(const Checkpoint& source, const Choices& choices, const Mix* mix, const Path& path,
               uint64_t shard_bytes);

  std::span<const Shard> shards() const { return shards_; }
  uint64_t bytes() const;

 private:
  std::vector<Shard> shards_;
};

}  // namespace puna
