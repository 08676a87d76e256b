#pragma once

#include "quantize/chunks.h"
#include "quantize/dense.h"

namespace puna {

// On a CPU, llama.cpp rounds a matrix's input to eight bits, in blocks as long as those of the
// weights' type. With outliers, blocks of 256 lose much more than blocks of 32.
inline constexpr int kLongInputBlock = 256;

// Statistics of one tensor's inputs: `counts` and `squares` are its imatrix. A stack of experts has
// them for each expert.
struct InputSums {
  std::vector<float> counts;
  std::vector<float> squares;  // by expert, and then by column
  // Only calibration fills in the rest, with the few largest tokens weighted down. It also adds to
  // the squares of the columns that attention sinks depend on.
  std::vector<float> products = {};      // GPTQ's Hessian, as a lower triangle
  std::vector<float> input_errors = {};  // by column, the squared error that long blocks add
};
using TensorInputs = std::map<std::string, std::shared_ptr<const InputSums>, std::less<>>;

// A value of the plan that is the input of one or more weight matrices.
struct InputSite {
  size_t op;  // the last op that multiplies it
  std::vector<std::string> tensors;
  int columns;
  bool has_experts;
};

// The sites in the order of the plan. A tensor that is not multiplied row by row has none.
std::vector<InputSite> sites_of(const RecordedModel& model, const Checkpoint& checkpoint);

// Runs the chunks through the model, as far as the last of `sites`, and sums their inputs. Experts
// get no `products`.
TensorInputs observe(const RecordedModel& model, std::span<const InputSite> sites,
                     const Chunks& chunks, bool keeps_products, ContextOptions options,
                     const std::function<void(double)>& advance);

}  // namespace puna
