#pragma once

#include <array>
#include <compare>

#include "backends/cuda/constants.h"
#include "backends/cuda/launch_list.h"
#include "backends/cuda/weights.h"

namespace puna::cuda {

// What a CUDA graph is recorded for. The counts are upper bounds.
struct StepShape {
  Role role = Role::main;
  int tokens = 0;
  int outputs = 0;
  int sequences = 0;
  bool saves = false;
  bool splits_attention = false;

  auto operator<=>(const StepShape&) const = default;
};

// The buffers of a step's working memory. `step` holds the StepData, and then the input rows that
// the host computes.
enum class Area { step, arena, result, saved, activations, gates, sorting };
inline constexpr size_t kAreas = 7;
inline constexpr size_t kInputsAt = 256;

// Whether the host makes the op's rows.
bool is_input(const Op& op);
int input_width(const Plan& plan, const Entry& entry);
int saved_width(const Plan& plan, const Entry& entry);

struct Resources {
  const Plan& plan;
  int multiprocessors;
  Constants& constants;
  const PackedBanks* banks = nullptr;  // null if only the sizes are wanted
  std::array<Address, kAreas> areas = {};
};

// Turns an entry into kernel launches. They are valid only if each area is as large as `sizes`
// says.
class Lowering {
 public:
  Lowering(const Resources& resources, const StepShape& shape);

  std::vector<Launch> launches;
  std::array<size_t, kAreas> sizes = {};

 private:
  // The input of a matmul, which `prepare` quantizes or rounds to F16.
  struct Operand {
    Values x;
    Values choices = {};
    int experts = 0;  // 0 for a plain matrix
    int slots = 1;
    int columns = 0;
    int batch_tokens = 0;
    int batches = 0;
    std::optional<int> largest_code = {};  // set once the input is prepared; 0 for F16
  };
  struct Product {
    Bank bank;
    Values out;
    Values residual = {};
  };

  static void check_limit(const char* what, int size, int limit);
  Address use(Area area, size_t size);
  Values matrix_in(Area area, int width);
  Values view(ValueId value);
  Values constant(const std::vector<float>& values);
  Pointer<const StepData> step() const { return {resources_.areas[size_t(Area::step)]}; }
  CacheView cache_view(int cache) const;
  void save_inputs();

  void add(const Gather& /*op*/) {}
  void add(const HostInput& /*op*/) {}
  void add(const SelectOutputs& op);
  void add(const Rearrange& op);
  void add(const Map& op);
  void add(const Norm& op);
  void add(const GroupSum& op);
  void add(const Route& op);
  void add(const Combine& op);
  void add(const Rope& op);
  void add(const CacheWrite& op);
  void add(const IndexTopK& op);
  void add(const Attend& op);
  void add(const CausalConv& op);
  void add(const Scan& op);

  // These are in lowering_linear.cpp.
  void add(const Linear& op);
  void add(const ExpertLinear& op);
  void add_linear(Operand operand, Function activation);
  row::SortByExpert sorting(const Operand& operand);
  void prepare(Operand& operand, const Format& weights);
  void multiply(Operand& operand, std::span<const Product> products);
  MatmulArguments::Matrix matrix_of(const Product& product, int block_rows);
  void add_terms(const Operand& operand, const Product& product);

  const Resources& resources_;
  const Plan& plan_;
  const Entry& entry_;
  StepShape shape_;
  LaunchList list_;
  std::map<ValueId, int> input_columns_;
  int input_width_ = 0;
  int saved_columns_ = 0;
  std::tuple<ValueId, int, int, int> sorted_ = {};  // what the sorting area holds
  // The op being lowered, and those after it.
  std::span<const Op> rest_;
  std::vector<Values> in_;
  Values out_;
  int domain_ = 0;
  int rows_ = 0;
};

}  // namespace puna::cuda
