#pragma once

#include "backends/cpu/weights.h"

namespace puna::cpu {

// Computes the LoRA terms of a linear job. Each term is batched over just the rows that use it.
class LowRankRunner {
 public:
  // Some of `uses_`.
  struct Range {
    size_t first = 0;
    size_t end = 0;

    bool empty() const { return first == end; }
  };

  LowRankRunner(const PackedWeights& weights, ThreadPool& pool)
      : weights_(weights), pool_(pool), workspaces_(pool.size()) {}

  // A token and an input for each of the job's rows. They must last as long as the job.
  void begin(std::span<const TokenInput* const> tokens, std::span<const float* const> sources);
  Range add(const Weights& weights, int first_row, int rows);
  // Runs the down projection of every term that was added.
  void project();
  // Adds the up projection to sums[rows][kPanelRows], for the rows that `add` was given.
  void add_to_panel(Range range, int panel, float* sums, int thread);

 private:
  struct Use {
    const LowRank* term;
    const PanelMatrix* down;
    const PanelMatrix* up;
    int first_row;     // of its product, in the job
    size_t listed_at;  // in `rows_`
    int rows;
    size_t projected_at;
  };
  struct Block {
    size_t use;
    int first;
  };
  struct alignas(128) Workspace {
    Scratch inputs;
    Scratch sums;
    Scratch ranks;
  };

  Activations projected(const Use& use, int first, int count) const;
  void project_block(const Use& use, int first, Workspace& workspace);

  const PackedWeights& weights_;
  ThreadPool& pool_;
  std::vector<Workspace> workspaces_;
  Scratch projected_memory_;
  // The job that is running.
  std::span<const TokenInput* const> tokens_;
  std::span<const float* const> sources_;
  std::vector<Use> uses_;
  std::vector<int> rows_;
  std::vector<Block> blocks_;
  size_t projected_bytes_ = 0;
  uint8_t* projected_ = nullptr;
};

}  // namespace puna::cpu
