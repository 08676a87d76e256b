#pragma once

#include "quantize/chunks.h"
#include "quantize/dense.h"

namespace puna {

// On a CPU, llama.cpp rounds a matrix's input to eight bits, in blocks as long as those of its
// type. Where a few inputs are large, the others lose much more in long blocks than in those of 32.
inline constexpr int kLongInputBlock = 256;

// Sums over the inputs that one tensor has been given. A bank of experts has them for each.
struct InputSums {
  std::vector<float> counts;
  std::vector<float> squares;  // by expert, and then by column
  // Only calibration keeps the rest, in which the few largest tokens count for less. It also adds
  // to the squares of the columns that attention sinks depend on.
  std::vector<float> products = {};      // of each two columns, as a lower triangle
  std::vector<float> input_errors = {};  // by column, the squared error that long blocks add
};
using TensorInputs = std::map<std::string, std::shared_ptr<const InputSums>, std::less<>>;

// A value of the plan that tensors take as their input.
struct Site {
  size_t op;  // the last that reads it so
  std::vector<std::string> tensors;
  int columns;
  bool has_experts;
};

// In the order of the plan. Tensors that the model does not use row by row have none.
std::vector<Site> sites_of(const RecordedModel& model, const Checkpoint& checkpoint);

// Reads the chunks once, as far into the model as the last of `sites`. Experts keep no products.
TensorInputs observe(const RecordedModel& model, std::span<const Site> sites, const Chunks& chunks,
                     bool keeps_products, ContextOptions options,
                     const std::function<void(double)>& advance);

}  // namespace puna
