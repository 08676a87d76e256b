#pragma once

#include <memory>

namespace puna {

// A work-stealing parallel for-loop, in which the caller's thread takes part. Each thread works up
// through its own range of items, and then steals from the top of the others'. A job waits for its
// items, never for a thread, so a slow or sleeping thread costs little.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const;

  // Calls task(item, thread) for each item below `count`, and rethrows the first exception.
  // One job at a time.
  template <class Task>
  void run(int count, const Task& task) {
    dispatch(count, &task, [](const void* erased, int item, int thread) {
      (*static_cast<const Task*>(erased))(item, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, int item, int thread);
  struct State;

  void dispatch(int count, const void* task, Call call);

  std::unique_ptr<State> state_;
};

}  // namespace puna
