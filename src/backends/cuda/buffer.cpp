#include "backends/cuda/buffer.h"

#include "base/error.h"
#include "base/numbers.h"

namespace puna::cuda {

uint64_t allocated_bytes(uint64_t size) {
  constexpr uint64_t kPage = uint64_t{2} << 20;
  return size == 0 ? 0 : size > kPage ? round_up(size, kPage) : divide_up(kPage, kPage / size);
}

Buffer::Buffer(const Gpu& gpu, Queue& queue, size_t size, const char* purpose) : Buffer() {
  if (size == 0) return;
  queue_ = &queue;
  address_ = queue.allocate(size);
  if (address_ == 0) {
    fail<OutOfMemory>(
        "cuda:{} ({}) has {} free, and no room for {} of {}; stop what else uses it, or lower "
        "-ngl, "
        "-c or -b",
        gpu.index, gpu.name, format_bytes(free_memory(gpu)), format_bytes(size), purpose);
  }
  size_ = size;
  queue.clear(address_, size);
}

}  // namespace puna::cuda
