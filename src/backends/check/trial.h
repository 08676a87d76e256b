#pragma once

#include <deque>
#include <random>

#include "backends/check/self_test.h"
#include "plan/backend.h"
#include "plan/recorder.h"

namespace puna {

// A back end that is to be checked.
struct Candidate {
  using Make = std::function<std::unique_ptr<Backend>(const Plan&)>;

  ThreadPool& pool;
  Make make;
  // Without this, results must have the reference's bits. With it they must be near, and have the
  // bits that this one gives when it takes each sequence alone and whole.
  Make make_other = {};

  bool is_exact() const { return !make_other; }
};

// A random plan, run on the reference and on a candidate.
class Trial {
 public:
  // For each step, how many tokens each sequence adds.
  using Schedule = std::vector<std::vector<int>>;
  static constexpr int kAdapters = 2;

  Trial(const Candidate& candidate, uint64_t seed, CacheFormats formats = {})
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
