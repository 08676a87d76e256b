#pragma once

#include <cstring>

#include "backends/cuda/driver.h"
#include "backends/cuda/row_ops.h"

namespace puna::cuda {

// Launches in order, with row ops joined into as few programs as their order allows.
class LaunchList {
 public:
  struct Traits {
    int threads = 0;  // that the op could keep busy in one row
    bool meets_other_rows = false;
    // Blocks can share a row of an op that makes this a column at a time,
    Values makes = {};
    // and go on with an op that needs only their own columns of it.
    Values follows = {};
  };

  LaunchList(Pointer<const StepData> step, int multiprocessors)
      : program_{.step = step}, multiprocessors_(multiprocessors) {}

  // Of the row ops that are added next.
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
