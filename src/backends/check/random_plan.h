#pragma once

#include <deque>
#include <random>

#include "backends/check/self_test.h"
#include "plan/recorder.h"

namespace puna {

// A device under test.
struct Candidate {
  const Device& device;
  ThreadPool& pool;
  LoadOptions options = {};

  // Whether the results must have the reference's bits. If not, they must be near them, and keep
  // their bits when each sequence is computed alone and in one step.
  bool is_exact() const { return !device.is_gpu(); }
};

// A random plan, run on the reference and on a candidate.
class RandomPlan {
 public:
  // For each step, how many tokens each sequence adds.
  using Schedule = std::vector<std::vector<int>>;
  static constexpr int kAdapters = 2;

  RandomPlan(const Candidate& candidate, uint64_t seed, CacheFormats formats = {})
      : candidate_(candidate), random_(seed), recorder_({formats}) {}

  Recorder& recorder() { return recorder_; }
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }

  Tensor matrix(const Format& format, int rows, int columns, float magnitude);
  std::vector<float> vector(int size) { return matrix(kF32, 1, size, 2).decode(); }
  Weights weights(const Format& format, int rows, int columns);
  Value input(int width, float magnitude = 2);
  // Large ones find faults in a softmax, but also magnify the rounding of an inexact candidate.
  Value queries(int width) { return input(width, candidate_.is_exact() ? 16 : 2); }

  // `tolerance` is a share of a result's size plus the median size, for an inexact candidate. The
  // check has no name yet.
  KernelCheck run(Value result, const Schedule& schedule, double tolerance);

 private:
  const Candidate& candidate_;
  std::mt19937_64 random_;
  std::deque<std::vector<uint8_t>> storage_;
  Recorder recorder_;
};

}  // namespace puna
