#pragma once

#include "quantize/mixes.h"
#include "weights/checkpoint/gguf_writer.h"

namespace puna {

// Lays out the quantized GGUF, or its shards. The source's settings are kept byte for byte.
class OutputLayout {
 public:
  struct Shard {
    Path path;
    std::string header;
    std::vector<Tensor> tensors;  // with no bytes
    uint64_t bytes = 0;
  };

  // `mix` may be null. A shard has up to `shard_bytes`, or a single tensor; 0 means no limit.
  OutputLayout(const Checkpoint& source, const Choices& choices, const Mix* mix, const Path& path,
               uint64_t shard_bytes);

  std::span<const Shard> shards() const { return shards_; }
  uint64_t bytes() const;

 private:
  std::vector<Shard> shards_;
};

}  // namespace puna
