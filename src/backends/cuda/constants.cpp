#include "backends/cuda/constants.h"

#include "base/numbers.h"

namespace puna::cuda {

Address Constants::find(const void* owner, int tag, size_t size,
                        const std::function<void(Address)>& send) {
  if (size == 0) return 0;
  if (const auto found = places_.find({owner, tag}); found != places_.end()) return found->second;
  size = round_up<size_t>(size, 16);
  if (size > room_) {
    // Each slab is an eighth of the total so far, so there are few and little is wasted.
    const size_t slab = allocated_bytes(std::max({size, bytes_ / 8, size_t{1} << 16})) / 16 * 16;
    if (queue_ != nullptr) slabs_.emplace_back(gpu_, *queue_, slab, "norms, biases and adapters");
    bytes_ += room_ = slab;
  }
  room_ -= size;
  const Address address = queue_ != nullptr ? slabs_.back().address() + room_ : 0;
  if (queue_ != nullptr) send(address);
  return places_[{owner, tag}] = address;
}

}  // namespace puna::cuda
