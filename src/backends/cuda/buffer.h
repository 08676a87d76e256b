#pragma once

#include <utility>

#include "backends/cuda/driver.h"

namespace puna::cuda {

// What the driver takes for an allocation: whole pages of 2 MiB, or a share of one.
uint64_t allocated_bytes(uint64_t size);

// Zeroed memory on a GPU. The queue must outlive it.
class Buffer {
 public:
  Buffer() = default;
  // `purpose` is for the error if there is no room.
  Buffer(const Gpu& gpu, Queue& queue, size_t size, const char* purpose);
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(queue_, other.queue_);
    std::swap(address_, other.address_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer() {
    if (address_ != 0) queue_->release(address_);
  }

  Address address() const { return address_; }
  size_t size() const { return size_; }

 private:
  Queue* queue_ = nullptr;
  Address address_ = 0;
  size_t size_ = 0;
};

}  // namespace puna::cuda
