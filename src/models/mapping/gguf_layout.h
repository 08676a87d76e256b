#pragma once

#include "models/model.h"

// Where a GGUF keeps the rows and columns of a folder's matrix, bias or vector.
namespace puna {

// For each row or column in the GGUF, its index in the folder. Empty means all, unchanged.
using Order = std::vector<int>;

// One GGUF tensor that is cut or permuted from a folder's tensor.
struct TensorPart {
  std::string name;  // of a tensor, without "blk.N." or ".weight"
  Order rows = {};
  Order columns = {};
  int groups = 0;           // if not 0, `rows` is cut into this many stacked matrices
  bool transposed = false;  // each of those matrices is transposed
};
using TensorParts = std::vector<TensorPart>;

// Says which GGUF tensors the folder's tensor `name` becomes. `gguf` supplies the settings, and
// `rows` is the tensor's row count (for a stack, that of one expert).
using Layout = TensorParts (*)(const Model& gguf, const std::string& name, int rows);

// `runs` runs of `count` consecutive indices. The first starts at `first`, and each next `step`
// later.
Order runs_of(int first, int count, int runs = 1, int step = 0);
Order joined(const std::vector<Order>& orders);

// Splits a fused gate-and-up matrix into ffn_gate and ffn_up.
TensorParts split_gate(const std::string& suffix, int rows);
// The default layout: only the experts' fused gate-and-up matrix is split.
TensorParts plain_layout(const Model& gguf, const std::string& name, int rows);

// Permutes a query or key matrix's rows from RoPE over two halves to RoPE over adjacent pairs.
Order paired_rows(const Model& gguf, int rows);
TensorParts llama_layout(const Model& gguf, const std::string& name, int rows);

// Reorders a QKV matrix that is interleaved by KV head into all queries, all keys, all values.
TensorParts ungrouped_qkv_layout(const Model& gguf, const std::string& name, int rows);

}  // namespace puna
