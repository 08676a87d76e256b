#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Where a GGUF keeps a folder's matrix W, or a part of it: element [first_row + i][j] of the tensor
// (of one expert, for a stack) is W[rows[i]][columns[j]]. No conversion scales a matrix.
struct GgufLocation {
  std::string tensor;  // such as "blk.3.attn_q.weight"
  int expert = -1;     // or head: the outermost index of a tensor with three dimensions
  int first_row = 0;
  std::vector<int> rows = {};
  std::vector<int> columns = {};  // always all of W's
  bool transposed = false;        // the element is at [j][i]; only DeepSeek's attn_k_b
};

// Finds a folder's module, such as "model.layers.3.self_attn.q_proj", in the GGUF converted from
// it. W has `rows` outputs and `columns` inputs, even where the folder stores it transposed, as
// GPT-2's does. Each row of W is in exactly one location. A tied "lm_head" is in the embedding
// table. Fails, naming the module, if the model has no such matrix.
std::vector<GgufLocation> locate_in_gguf(const Checkpoint& gguf, const std::string& module,
                                         int rows, int columns);

}  // namespace puna
