#pragma once

#include <vector>

#include "edge.h"

namespace puna::llama {

// Either kind of llama.cpp's batches, laid out as puna_batch.
struct Batch {
  // Begins a row. Its sequences may come in any order, and more than once.
  void add_row(std::span<const llama_seq_id> ids, bool is_wanted);
  puna_batch view() const;

  std::vector<llama_token> tokens;
  std::vector<float> embeddings;
  std::vector<llama_pos> positions;
  std::vector<int32_t> sequence_counts;
  std::vector<llama_seq_id> sequences;
  std::vector<uint8_t> wanted;
};

}  // namespace puna::llama
