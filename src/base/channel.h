#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "base/clock.h"

namespace puna {

// A queue from any threads to one reader.
template <class T>
class Channel {
 public:
  void send(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
    arrived_.notify_one();
  }

  // For a sender that must not throw. If memory runs out, `receive` throws in its place.
  void send_or_break(T value) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      values_.push_back(std::move(value));
    } catch (const std::bad_alloc&) {
      is_broken_ = true;
    }
    arrived_.notify_one();
  }

  // Empty if nothing came in time.
  std::optional<T> receive(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    const auto has_value = [&] { return is_broken_ || !values_.empty(); };
    if (!has_value() && (timeout.count() == 0 || !arrived_.wait_for(lock, timeout, has_value))) {
      return std::nullopt;
    }
    if (is_broken_) throw std::bad_alloc();
    std::optional<T> value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  T receive() {
    while (true) {
      if (std::optional<T> value = receive(std::chrono::hours(1))) return std::move(*value);
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<T> values_;
  bool is_broken_ = false;
};

}  // namespace puna
