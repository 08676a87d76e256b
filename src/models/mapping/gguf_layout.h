#pragma once

#include "models/model.h"

// Where a GGUF keeps the rows and columns of a folder's matrix, bias or vector.
namespace puna {

// For each of the GGUF's rows or columns, the folder's. Empty for all of them, as they are.
using Order = std::vector<int>;

struct Piece {
  std::string name;  // of a tensor, without "blk.N." or ".weight"
  Order rows = {};
  Order columns = {};
  int groups = 0;           // of a tensor with three dimensions; each takes one run of `rows`
  bool transposed = false;  // each group
};
using Pieces = std::vector<Piece>;

// `gguf` gives the settings. `name` is the model function's for a folder, and `rows` are those of
// one expert.
using Layout = Pieces (*)(const Model& gguf, const std::string& name, int rows);

// `count` numbers from `first` on, for each of `runs` that lie `step` apart.
Order runs_of(int first, int count, int runs = 1, int step = 0);
Order joined(const std::vector<Order>& orders);

// A gate's rows and then those of the matrix that it gates, as two tensors.
Pieces split_gate(const std::string& suffix, int rows);
// The usual layout: nothing changes, but that experts have their gates apart.
Pieces plain_layout(const Model& gguf, const std::string& name, int rows);

// For a query or key matrix, the rows that RoPE turns together as neighbours, not in two halves.
Order paired_rows(const Model& gguf, int rows);
Pieces llama_layout(const Model& gguf, const std::string& name, int rows);

// All queries, then all keys, then all values, from each key head's in turn.
Pieces ungrouped_qkv_layout(const Model& gguf, const std::string& name, int rows);

}  // namespace puna
