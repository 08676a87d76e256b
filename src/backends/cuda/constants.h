#pragma once

#include <functional>
#include <map>

#include "backends/cuda/buffer.h"

namespace puna::cuda {

// A plan's small tables on a GPU: gains, biases, taps and adapters. Each is sent when it is first
// asked for. With no queue, they are only counted.
class Constants {
 public:
  Constants(const Gpu& gpu, Queue* queue) : gpu_(gpu), queue_(queue) {}

  // `make` gives a vector of `count`. `owner` and `tag` tell the tables apart.
  template <class T, class Make>
  Pointer<const T> table(const void* owner, int tag, size_t count, const Make& make) {
    return {find(owner, tag, count * sizeof(T), [&](Address address) {
      const std::vector<T>& made = make();
      queue_->upload(address, made.data(), count * sizeof(T));
    })};
  }
  // Returns a null pointer if `values` is empty.
  Pointer<const float> floats(const std::vector<float>& values) {
    return table<float>(&values, 0, values.size(), [&] { return values; });
  }

  uint64_t bytes() const { return bytes_; }

 private:
  Address find(const void* owner, int tag, size_t size, const std::function<void(Address)>& send);

  const Gpu& gpu_;
  Queue* queue_;
  std::map<std::pair<const void*, int>, Address> places_;
  std::vector<Buffer> slabs_;
  size_t room_ = 0;  // free bytes at the start of the last slab
  uint64_t bytes_ = 0;
};

}  // namespace puna::cuda
