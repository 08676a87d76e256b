#pragma once

#include "base/thread_pool.h"
#include "plan/host_memory.h"

namespace puna {

namespace cpu {
struct Family;
}

// Dense algebra on the kernels that run models, so the bits are the same on any CPU and any
// threads.
class Dense {
 public:
  explicit Dense(ThreadPool& threads);

  ThreadPool& threads() const { return threads_; }

  enum class Part { whole, lower };
  // out += factor * a * transposed b. With `lower`, what is above the diagonal is undefined.
  void add_products(const Matrix& out, float factor, const Matrix& a, const Matrix& b,
                    Part part = Part::whole);

  // Turns the lower triangle of a symmetric matrix into its Cholesky factor. False if it has none.
  bool factorise(const Matrix& square);

 private:
  ThreadPool& threads_;
  const cpu::Family* kernels_;  // null on a CPU that has none
  Scratch rows_;
  Scratch panels_;
};

}  // namespace puna
