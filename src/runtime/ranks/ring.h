#pragma once

#include "runtime/ranks/message.h"
#include "runtime/split/part.h"

// Pipeline parallelism. A step starts on rank 0, visits each other rank in turn, and ends on rank
// 0, which has the output head. Page operations go the same way, so all ranks see one order.
namespace puna::ranks {

// A rank's loaded part. The cut must outlive it.
class Stage {
 public:
  Stage(const split::Cut& cut, int rank, std::unique_ptr<Backend> backend);

  // On a rank other than 0: does its share of a step or of a change to pages, and returns what the
  // next rank should get.
  Message pass_on(Message message);

  const split::Cut& cut;
  const int rank;
  const size_t saved_width;
  split::Part part;

 private:
  Message run_step(Message message);

  Scratch saved_;
};

// The back end that rank 0 runs. Destroying it unloads all ranks, and then releases `turn`.
std::unique_ptr<Backend> make_ring_backend(std::unique_ptr<Stage> own, Link& link,
                                           std::shared_ptr<void> turn);

}  // namespace puna::ranks
