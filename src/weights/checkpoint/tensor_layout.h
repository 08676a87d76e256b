#pragma once

#include <vector>

#include "weights/checkpoint/checkpoint.h"

namespace puna {

// A tensor as a header describes it: with no bytes yet, but an offset from the start of the data.
struct TensorEntry {
  Tensor tensor;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Points each tensor into `file`. It throws if a name repeats, two overlap, or the file is too
// short.
Tensors locate_tensors(std::vector<TensorEntry> entries, Bytes file, uint64_t data_start);

[[noreturn]] void fail_cut_short(uint64_t expected, uint64_t actual);

}  // namespace puna
