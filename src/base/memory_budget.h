#pragma once

#include <cstdint>
#include <mutex>

namespace puna {

// A limit on the memory that many holders have together. Large holders leave room for small ones,
// and new work leaves room for the results of work that is under way.
class MemoryBudget {
 public:
  // A holder of no more than this is never turned down.
  static constexpr uint64_t kFreeBytes = 16 << 10;

  // With `admits_oversize`, one holder at a time may have more than `most_for_one`, uncounted.
  explicit MemoryBudget(uint64_t limit, bool admits_oversize = false)
      : limit_(limit), admits_oversize_(admits_oversize) {}

  uint64_t most_for_one() const { return limit_ / 4 * 3; }

 private:
  friend class MemoryLease;

  uint64_t limit_;
  bool admits_oversize_;
  std::mutex mutex_;
  uint64_t used_ = 0;
  bool has_oversize_ = false;
};

// One holder's part of a budget, which it gives back when it is destroyed. Any thread may use it.
class MemoryLease {
 public:
  enum class Use { new_work, results };

  // `budget` must outlive it.
  explicit MemoryLease(MemoryBudget& budget, Use use = Use::new_work)
      : budget_(budget), use_(use) {}
  MemoryLease(const MemoryLease&) = delete;
  MemoryLease& operator=(const MemoryLease&) = delete;
  ~MemoryLease() { release(); }

  uint64_t size() const;
  // Returns false, and changes nothing, if there is no room.
  bool try_add(uint64_t bytes);
  void release(uint64_t bytes = UINT64_MAX);

 private:
  // The part of the budget that may be in use once this lease has `size` bytes.
  uint64_t ceiling(uint64_t size) const;
  void resize(uint64_t size);

  MemoryBudget& budget_;
  Use use_;
  uint64_t size_ = 0;  // under the budget's mutex
};

}  // namespace puna
