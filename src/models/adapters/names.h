#pragma once

#include "models/adapters/adapter.h"

namespace puna {

// Whether `name` is the LM head, in a GGUF file or in a folder.
bool is_head_name(std::string_view name);
// The same for the token embedding table.
bool is_table_name(std::string_view name);

// The ways in which a folder may store what PEFT names as one module, the likeliest first.
std::vector<std::vector<LoraDelta>> spellings_of(const LoraDelta& delta);

struct MatrixSize {
  int experts = 1;
  int outputs = 0;
  int inputs = 0;
};
// Of each matrix and table that a model uses.
using MatrixSizes = std::map<std::string, MatrixSize>;

// The adapter's deltas, with the model's tensor names and its order of rows and columns. Those for
// the LM head and the embedding table keep their names, as do any that fit no tensor.
std::vector<LoraDelta> in_terms_of(const Checkpoint& model, const MatrixSizes& sizes,
                                   const Adapter& adapter);

}  // namespace puna
