#include "base/memory_budget.h"

#include <algorithm>

namespace puna {

uint64_t MemoryLease::size() const {
  const std::lock_guard lock(budget_.mutex_);
  return size_;
}

uint64_t MemoryLease::ceiling(uint64_t size) const {
  if (size > budget_.limit_ / 64) return budget_.most_for_one();
  return use_ == Use::results ? budget_.limit_ : budget_.limit_ / 8 * 7;
}

bool MemoryLease::try_add(uint64_t bytes) {
  const std::lock_guard lock(budget_.mutex_);
  const uint64_t size = size_ + bytes;
  const uint64_t most = budget_.most_for_one();
  const bool fits =
      size > most ? budget_.admits_oversize_ && (size_ > most || !budget_.has_oversize_)
                  : size <= MemoryBudget::kFreeBytes || budget_.used_ + bytes <= ceiling(size);
  if (fits) resize(size);
  return fits;
}

void MemoryLease::release(uint64_t bytes) {
  const std::lock_guard lock(budget_.mutex_);
  resize(size_ - std::min(size_, bytes));
}

void MemoryLease::resize(uint64_t size) {
  const uint64_t most = budget_.most_for_one();
  if (size_ > most || size > most) budget_.has_oversize_ = size > most;
  budget_.used_ -= size_ > most ? 0 : size_;
  budget_.used_ += size > most ? 0 : size;
  size_ = size;
}

}  // namespace puna
