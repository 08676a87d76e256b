#pragma once

#include "models/adapters/adapter.h"

namespace puna {

// Whether it names the matrix that gives the logits, in a GGUF file or in a folder.
bool is_head_name(std::string_view name);
// The same for the table of tokens.
bool is_table_name(std::string_view name);

// What a change under a name of transformers' may be in a folder, the likeliest first.
std::vector<std::vector<Change>> spellings_of(const Change& change);

struct MatrixSize {
  int experts = 1;
  int outputs = 0;
  int inputs = 0;
};
using MatrixSizes = std::map<std::string, MatrixSize>;  // of each tensor that a model uses as such

// The adapter's changes under the names of the model's tensors, in the order of their rows and
// columns. Those of the head and of the table of tokens keep their names, as do any with no place.
std::vector<Change> in_terms_of(const Checkpoint& model, const MatrixSizes& sizes,
                                const Adapter& adapter);

}  // namespace puna
