#pragma once

#include "plan/backend.h"
#include "plan/recorder.h"

// What the tests of the CPU's and the GPU's kernels share.
namespace puna {

template <class T>
Tensor tensor_of(const Format& format, int rows, int columns, const std::vector<T>& data) {
  return {"",
          &format,
          {rows, columns},
          {reinterpret_cast<const uint8_t*>(data.data()), data.size() * sizeof(T)}};
}

inline Plan plan_for(Value result) {
  result.recorder->end_entry(Role::main, result);
  return std::move(*result.recorder).finish();
}

// The result for each token of one new sequence, which must fit page 0.
inline std::vector<float> run_sequence(Backend& backend, const Plan& plan,
                                       const std::vector<Token>& tokens) {
  const std::vector<std::vector<PageId>> pages(plan.streams.size(), {0});
  Step step{.sequences = {{0, int(tokens.size()), 0, pages}}};
  for (int i = 0; i < int(tokens.size()); ++i) {
    step.tokens.push_back({tokens[i], i});
    step.outputs.push_back(i);
  }
  std::vector<float> results(tokens.size() * plan.result_width());
  backend.run(step, results);
  return results;
}

// Four rows of 256 weights. Each repeats one byte, so together they hold the lowest and the highest
// codes.
inline std::vector<uint8_t> extreme_rows(const Format& format) {
  std::vector<uint8_t> rows;
  for (const uint8_t fill : {0x00, 0xFF, 0x7F, 0x80}) {
    std::vector<uint8_t> block(format.block_bytes, fill);
    // Finite scales, at either end of the block, wherever the format keeps them.
    for (const int at : {0, 1, 2, 3, format.block_bytes - 1}) block[at % block.size()] = 0x3B;
    for (int i = 0; i < 256 / format.block_weights; ++i)
      rows.insert(rows.end(), block.begin(), block.end());
  }
  return rows;
}

}  // namespace puna
