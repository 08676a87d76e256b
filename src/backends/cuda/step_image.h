#pragma once

#include "backends/cuda/lowering.h"
#include "backends/cuda/pages.h"

namespace puna::cuda {

// All that a GPU is told of a step, to be sent in one piece: a StepData, the rows that the host
// makes, and the tables that the StepData points to.
class StepImage {
 public:
  void make(const Plan& plan, const Step& step, const Pages& pages, ThreadPool& pool);

  const StepData& data() const { return data_; }
  size_t size() const { return bytes_.size(); }
  // The bytes to upload to `address`, with their pointers relocated. Call it once after `make`.
  const uint8_t* bytes_for(Address address, Address scratch);

 private:
  template <class T>
  Pointer<const T> append(const std::vector<T>& table);
  void add_inputs(const Plan& plan, const Step& step, ThreadPool& pool);
  void add_sequences(const Step& step, const Pages& pages);

  StepData data_ = {};  // with offsets for pointers
  std::vector<uint8_t> bytes_;
};

}  // namespace puna::cuda
