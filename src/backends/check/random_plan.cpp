#include "backends/check/random_plan.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "backends/reference/reference.h"
#include "weights/quant/random.h"

namespace puna {
namespace {

constexpr int kVocabulary = 64;
constexpr size_t kSequences = 3;
constexpr float kAdapterScales[][RandomPlan::kAdapters] = {{1, -0.5F}, {0, 2}, {0, 0}};

using Texts = std::array<std::vector<Token>, kSequences>;

// Gives pages to sequences as the KV cache does: a page that a sliding window has left behind is
// taken out of its table, and is used again with its old contents.
class PageAllocator {
 public:
  using Tables = std::vector<std::vector<PageId>>;  // by stream

  PageAllocator(const Plan& plan, PageMemory& memory) : streams_(plan.streams), memory_(memory) {}

  void grow(Tables& tables, int cells, int added) {
    tables.resize(streams_.size());
    for (size_t i = 0; i < streams_.size(); ++i) {
      const StreamShape& stream = streams_[i];
      const int behind = stream.window > 0 ? (cells - stream.window + 1) / kPageCells - 1 : 0;
      for (int at = 0; at < behind; ++at) {
        if (tables[i][at] != kNoPage) free_[i].push_back(std::exchange(tables[i][at], kNoPage));
      }
      while (std::ssize(tables[i]) < (stream.is_state ? 1 : divide_up(cells + added, kPageCells))) {
        if (free_[i].empty()) memory_.assign_page(free_[i].emplace_back(next_++), int(i));
        tables[i].push_back(free_[i].back());
        free_[i].pop_back();
      }
    }
  }

 private:
  const std::vector<StreamShape>& streams_;
  PageMemory& memory_;
  Tables free_ = Tables(streams_.size());
  PageId next_ = 0;
};

// The results of the first sequence, then those of the second and the third.
std::vector<float> results_of(Backend& backend, const Plan& plan, const Texts& texts,
                              const RandomPlan::Schedule& schedule) {
  PageAllocator pages(plan, backend.pages());
  std::array<PageAllocator::Tables, kSequences> tables;
  std::array<int, kSequences> cells = {};
  const size_t width = plan.result_width();
  std::array<std::vector<float>, kSequences> results;
  for (const std::vector<int>& counts : schedule) {
    Step step;
    std::vector<size_t> owners;
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      const int first_cell = std::exchange(cells[i], cells[i] + counts[i]);
      pages.grow(tables[i], first_cell, counts[i]);
      step.sequences.push_back({step.rows(Rows::tokens), counts[i], first_cell, tables[i]});
      for (int cell = first_cell; cell < first_cell + counts[i]; ++cell) {
        step.outputs.push_back(step.rows(Rows::tokens));
        step.tokens.push_back({.token = texts[i][cell],
                               .position = cell,
                               .adapter_scales = kAdapterScales[cell % std::size(kAdapterScales)]});
        owners.push_back(i);
      }
    }
    std::vector<float> rows(owners.size() * width, NAN);
    backend.run(step, rows);
    for (size_t row = 0; row < owners.size(); ++row) {
      std::copy_n(&rows[row * width], width, std::back_inserter(results[owners[row]]));
    }
  }
  for (size_t i = 1; i < kSequences; ++i)
    std::ranges::copy(results[i], std::back_inserter(results[0]));
  return results[0];
}

bool have_same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

double largest_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  std::vector<float> sizes;
  for (const float value : expected) {
    if (value != IndexTopK::kNoBlock) sizes.push_back(std::abs(value));
  }
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, median);
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]) / (std::abs(expected[i]) + *median);
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

}  // namespace

Tensor RandomPlan::matrix(const Format& format, int rows, int columns, float magnitude) {
  const auto& bytes =
      storage_.emplace_back(random_weights(format, size_t(rows) * columns, magnitude, random_()));
  return {"", &format, {rows, columns}, bytes};
}

Weights RandomPlan::weights(const Format& format, int rows, int columns) {
  Weights result{matrix(format, rows, columns, 0.25), vector(rows)};
  result.matrix.factor = 0.7F;
  return result;
}

// The scale makes values that F16 cannot hold exactly.
Value RandomPlan::input(int width, float magnitude) {
  return recorder_.gather({matrix(kF16, kVocabulary, width, magnitude), {}, 0.99F});
}

KernelCheck RandomPlan::run(Value result, const Schedule& schedule, double tolerance) {
  recorder_.end_entry(Role::main, result);
  Plan plan = std::move(recorder_).finish();
  plan.adapters.resize(kAdapters);
  plan.rounds_to_bfloat = rounds_to_bfloat_ && is_exact();
  Texts texts;
  for (const std::vector<int>& counts : schedule) {
    for (size_t i = 0; i < counts.size(); ++i) {
      std::generate_n(std::back_inserter(texts[i]), counts[i],
                      [&] { return between(0, kVocabulary - 1); });
    }
  }
  const auto expected = results_of(*make_reference_backend(plan, pool_), plan, texts, schedule);
  const auto on_device = [&](const LoadOptions& options, const Schedule& steps) {
    return results_of(*device_.make_backend(plan, pool_, options), plan, texts, steps);
  };
  const auto actual = on_device(options_, schedule);
  if (is_exact()) {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    return {.passed = std::ranges::all_of(expected, is_finite) && have_same_bits(actual, expected)};
  }

  Schedule alone;
  for (size_t i = 0; i < kSequences && !texts[i].empty(); ++i) {
    alone.emplace_back(i + 1).back() = int(texts[i].size());
  }
  const bool is_batch_invariant =
      have_same_bits(actual, on_device({.acts_as_small_gpu = true}, alone));
  const double error = largest_error(actual, expected);
  return {.passed = is_batch_invariant && error <= tolerance,
          .detail = fmt::format("off by {:.1e}, of {:.0e} allowed{}", error, tolerance,
                                is_batch_invariant ? "" : "; its bits change with the batch")};
}

}  // namespace puna
