#pragma once

#include "base/thread_pool.h"
#include "plan/host_memory.h"

namespace puna {

namespace cpu {
struct Family;
}

// The elements in a packed lower triangle of `rows` rows, and so the offset of row `rows`.
constexpr size_t triangle_size(size_t rows) { return rows * (rows + 1) / 2; }

// Dense linear algebra on the CPU back end's kernels, so that the bits are the same on any CPU and
// with any number of threads.
class Dense {
 public:
  explicit Dense(ThreadPool& threads);

  ThreadPool& threads() const { return threads_; }

  // out += a * transposed b.
  void add_products(const Matrix& out, const Matrix& a, const Matrix& b);
  // Adds the lower triangle of a * transposed a.
  void add_to_triangle(std::span<float> triangle, const Matrix& a);

  // Turns the lower triangle of a symmetric matrix into its Cholesky factor. False if it has none.
  bool factorise(const Matrix& square);

 private:
  enum class Part { whole, lower };
  void add(const std::function<float*(int row)>& out, float factor, const Matrix& a,
           const Matrix& b, Part part);

  ThreadPool& threads_;
  const cpu::Family* kernels_;  // null on a CPU that has none
  Scratch rows_;
  Scratch panels_;
};

}  // namespace puna
