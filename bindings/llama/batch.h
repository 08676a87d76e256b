#pragma once

#include <algorithm>
#include <vector>

#include "boundary.h"

namespace puna::llama {

// A llama_batch or a llama_batch_ext, converted to the layout of puna_batch.
struct Batch {
  // Begins a row. Its sequences may come in any order, and more than once.
  void add_row(std::span<const llama_seq_id> ids, bool is_wanted) {
    const auto first = sequences.insert(sequences.end(), ids.begin(), ids.end());
    const auto before = first - sequences.begin();
    std::sort(first, sequences.end());
    sequences.erase(std::unique(first, sequences.end()), sequences.end());
    sequence_counts.push_back(int32_t(std::ssize(sequences) - before));
    wanted.push_back(is_wanted ? 1 : 0);
  }

  puna_batch view() const {
    const auto data = [](const auto& values) { return values.empty() ? nullptr : values.data(); };
    return {sizeof(puna_batch), wanted.size(),         data(tokens),    data(embeddings),
            data(positions),    data(sequence_counts), data(sequences), data(wanted)};
  }

  std::vector<llama_token> tokens;
  std::vector<float> embeddings;
  std::vector<llama_pos> positions;
  std::vector<int32_t> sequence_counts;
  std::vector<llama_seq_id> sequences;
  std::vector<uint8_t> wanted;
};

}  // namespace puna::llama
