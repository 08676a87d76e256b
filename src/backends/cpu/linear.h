#pragma once

#include "backends/cpu/expert_fetcher.h"
#include "backends/cpu/handovers.h"
#include "backends/cpu/low_rank.h"
#include "backends/cpu/panel_order.h"

namespace puna::cpu {

// Shares linear ops among the threads, a panel and a block of rows at a time.
class LinearRunner {
 public:
  LinearRunner(const Plan& plan, const Kernels& kernels, ThreadPool& pool,
               const LoadOptions& options);

  const PackedWeights& weights() const { return weights_; }

  // Null if the op hands nothing over.
  const Handover* handover_of(const Op& op) const;

  // Computes a row of a job's input.
  using MakeRow = std::function<void(int row)>;

  // The ops all read the same input. One with a handover must be alone. If `make_row` is set, the
  // thread that converts a row calls it first, which saves a barrier.
  void run(std::span<const Op> ops, const Arena& arena, const Step& step, const MakeRow& make_row);
  // Names the panels that follow those of the next run, for idle threads to prefetch.
  void expect(const PanelOrder& order) { expected_ = &order; }
  // Each expert takes all of its tokens together.
  void run_experts(const Op& whole, const Arena& arena, const Step& step);

 private:
  struct Factor {
    const PanelMatrix* matrix = nullptr;
    const Weights* weights = nullptr;
    size_t input = 0;  // in `inputs_`
    LowRankRunner::Range terms = {};
  };
  // Some of the job's rows times one op's weights.
  struct Product {
    Factor main;
    Factor gate;
    std::optional<Function> activation;
    int first_row;
    int rows;
    Matrix residual = {};
    Matrix out = {};  // if null, the rows go to `destinations_`
  };
  struct Input {
    const Family* family;
    size_t offset;
  };
  struct alignas(128) Workspace {
    Scratch sums;
    Scratch panel;
    Scratch rows;
    const PanelOrder* expected = nullptr;  // the last that the thread has acted on
  };

  void begin(const Op& op, size_t rows);
  Factor add_factor(const Weights& weights);
  Product product_of(const Linear& op, int first_row, int rows);
  int block_count(const Product& product, int panels) const;
  Activations rows_of(const Input& input, int first, int count) const;
  Activations handed_at(const Product& product, int column) const;
  void run_panel(const Product& product, int panel, int thread);
  void hand_over(const Product& product, int first_column, Epilogue epilogue, float* sums,
                 Workspace& workspace) const;
  void project_terms();
  void prepare_inputs(const MakeRow& make_row);
  void prefetch_expected(int thread);
  void run_products(std::span<const Product> products);

  const Plan& plan_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  PackedWeights weights_;
  ExpertFetcher fetcher_;
  LowRankRunner low_rank_;
  std::vector<Workspace> workspaces_;
  Scratch input_memory_;
  std::unordered_map<const Op*, Handover> handovers_;
  Scratch handed_memory_;
  uint8_t* handed_ = nullptr;  // the input of the last handover's reader
  // The job that is running.
  const Handover* handover_ = nullptr;
  const Family* handed_family_ = nullptr;
  bool is_handed_input_ = false;
  bool has_one_input_ = false;  // each product has one row, and all have the same source
  int columns_ = 0;
  std::vector<const float*> sources_;
  std::vector<const TokenInput*> tokens_;  // one for each source
  std::vector<float*> destinations_;
  std::vector<Input> inputs_;  // the sources, converted for each kernel family
  size_t input_bytes_ = 0;
  uint8_t* input_data_ = nullptr;
  std::vector<Product> products_;
  PanelOrder order_;
  const PanelOrder* expected_ = nullptr;
  std::vector<int> chosen_;             // the experts that have a token
  std::vector<size_t> first_products_;  // each chosen expert's first product, and then the end
};

}  // namespace puna::cpu
