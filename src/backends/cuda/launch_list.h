#pragma once

#include <cstring>

#include "backends/cuda/driver.h"
#include "backends/cuda/row_ops.h"

namespace puna::cuda {

// Launches in order, with row ops joined into as few programs as their order allows.
class LaunchList {
 public:
  struct Traits {
    int threads = 0;  // how many threads the op can keep busy on one row
    bool meets_other_rows = false;
    // The output, if its columns are independent, so that several blocks can share a row.
    Values makes = {};
    // The input, if each block needs only the columns of it that it made itself.
    Values follows = {};
  };

  LaunchList(Pointer<const StepData> step, int multiprocessors)
      : program_{.step = step}, multiprocessors_(multiprocessors) {}

  // Sets the rows of the row ops that are added next.
  void set_rows(int domain, int rows);

  template <class Op>
  void add(const Op& op, Traits traits) {
    static_assert(sizeof op <= sizeof program_.ops[0]);
    std::memcpy(next_op(row::AllOps::index_of<Op>(), traits), &op, sizeof op);
  }
  void add(Launch launch);

  std::vector<Launch> finish() &&;

 private:
  void* next_op(int kind, Traits traits);
  void end_program();

  std::vector<Launch> launches_;
  row::Program program_;
  int multiprocessors_;
  int rows_ = 0;
  int threads_ = 0;
  Values made_;
  bool is_closed_ = false;  // other rows' blocks may be reading what a later op would overwrite
};

}  // namespace puna::cuda
