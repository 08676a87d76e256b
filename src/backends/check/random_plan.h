#pragma once

#include <deque>
#include <random>

#include "backends/check/self_test.h"
#include "plan/recorder.h"

namespace puna {

// Builds a plan with random weights, and compares a device with the reference on it.
class RandomPlan {
 public:
  // For each step, how many tokens each sequence adds.
  using Schedule = std::vector<std::vector<int>>;
  static constexpr int kAdapters = 2;

  RandomPlan(const Device& device, ThreadPool& pool, uint64_t seed, LoadOptions options = {})
      : device_(device), pool_(pool), options_(std::move(options)), random_(seed) {}

  // Whether the results must have the reference's bits. If not, they must be near them, and keep
  // their bits when each sequence is computed alone and in one step.
  bool is_exact() const { return !device_.is_gpu(); }
  Recorder& recorder() { return recorder_; }
  void keep_float_activations() { rounds_to_bfloat_ = false; }
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }

  Tensor matrix(const Format& format, int rows, int columns, float magnitude);
  std::vector<float> vector(int size) { return matrix(kF32, 1, size, 2).decode(); }
  Weights weights(const Format& format, int rows, int columns);
  Value input(int width, float magnitude = 2);
  // Large queries find faults in a softmax, but would magnify a GPU's rounding.
  Value queries(int width) { return input(width, is_exact() ? 16 : 2); }

  // `tolerance` is a GPU's allowed error, relative to a result's size plus the median size. The
  // caller names the check.
  KernelCheck run(Value result, const Schedule& schedule, double tolerance);

 private:
  const Device& device_;
  ThreadPool& pool_;
  LoadOptions options_;
  std::mt19937_64 random_;
  std::deque<std::vector<uint8_t>> storage_;
  Recorder recorder_;
  bool rounds_to_bfloat_ = true;
};

}  // namespace puna
