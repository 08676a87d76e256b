#pragma once

#include "backends/cpu/weights.h"

namespace puna::cpu {

// Shares linear ops among the threads, a panel and a block of tokens at a time.
class LinearRunner {
 public:
  LinearRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool, uint64_t weight_budget);

  // How many of the first ops can run as one job, because they only read the same input.
  static size_t joint_ops(std::span<const Op> ops);
  void run(std::span<const Op> ops, const Arena& arena);

 private:
  struct Factor {
    const PanelMatrix* matrix = nullptr;
    const float* bias = nullptr;
    size_t input = 0;  // in `inputs_`
  };
  struct Product {
    Factor main;
    Factor gate;
    Matrix residual;
    Matrix out;
  };
  struct Input {
    const Family* family;
    size_t offset;
  };
  struct alignas(128) Workspace {
    Scratch sums;
    Scratch panel;
  };

  Factor add_factor(const Weights& weights);
  void prepare_inputs();
  Activations tokens_of(const Input& input, int first, int count) const;
  void run_panel(const Product& product, int panel, int first_token, int tokens,
                 Workspace& workspace);

  const Kernels& kernels_;
  ThreadPool& pool_;
  PackedWeights weights_;
  std::vector<Workspace> workspaces_;
  Scratch input_memory_;
  // Of the job that is running.
  Matrix x_;
  std::vector<Product> products_;
  std::vector<Input> inputs_;  // `x_` as each family wants it
  size_t input_bytes_ = 0;
  uint8_t* input_data_ = nullptr;
};

}  // namespace puna::cpu
