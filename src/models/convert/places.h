#pragma once

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// Rows of a tensor in a GGUF that hold a folder's matrix W, or a part of it. With i counted from
// `first_row` of the expert's matrix, the tensor has at [i][j] what W has at [rows[i]][columns[j]].
// No conversion scales a matrix.
struct Place {
  std::string tensor;  // such as "blk.3.attn_q.weight"
  int expert = -1;     // or head: the outermost index of a tensor with three dimensions
  int first_row = 0;
  std::vector<int> rows = {};
  std::vector<int> columns = {};  // always all of W's
  bool transposed = false;        // so the tensor has it at [j][i]; only DeepSeek's attn_k_b
};

// Where a GGUF keeps a module of the folder that it was converted from, such as
// "model.layers.3.self_attn.q_proj". W has `rows` outputs and `columns` inputs, even where the
// folder stores it transposed, as GPT-2's does. Each of its rows lies in exactly one of the places.
// A tied "lm_head" lies in the embedding table. It fails, naming the module, if the model has no
// such matrix.
std::vector<Place> places_of(const Checkpoint& gguf, const std::string& module, int rows,
                             int columns);

}  // namespace puna
