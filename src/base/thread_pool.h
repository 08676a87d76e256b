#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/os/thread_placement.h"

namespace puna {

// A work-stealing parallel for-loop, in which the caller's thread takes part. Each thread works up
// through its own range of items, and then steals from the top of the others', the nearest first. A
// job waits for its items, never for a thread, so a slow or sleeping thread costs little.
class ThreadPool {
 public:
  struct JobTime {
    int items;
    double seconds;
  };

  // Places the workers on the CPUs that the calling thread may use. The caller is never bound.
  explicit ThreadPool(int threads);
  explicit ThreadPool(std::vector<ThreadGroup> groups);
  ~ThreadPool();

  int size() const;
  // Threads are numbered through the groups in order, and so are their ranges of a job's items.
  std::span<const ThreadGroup> groups() const;
  // Where the thread's range begins in a job of `count` items; nearly, if there are very many.
  int first_item(int count, int thread) const;

  // Calls task(item, thread) for each item below `count`, and rethrows the first exception.
  // One job at a time.
  template <class Task>
  void run(int count, const Task& task) {
    dispatch(count, &task, [](const void* erased, int item, int thread) {
      (*static_cast<const Task*>(erased))(item, thread);
    });
  }

  // From a task: once this worker has nothing to do, it prefetches `bytes`, so that the memory
  // stays busy through barriers and serial work. The bytes need not stay mapped.
  void prefetch_when_idle(int thread, std::span<const uint8_t> bytes);

  // While `log` is not null, the caller runs all items itself, and logs each job that the threads
  // would have shared. That shows how work would divide among more cores than the machine has.
  void log_jobs(std::vector<JobTime>* log);

 private:
  using Call = void (*)(const void* task, int item, int thread);
  struct State;

  void dispatch(int count, const void* task, Call call);

  std::unique_ptr<State> state_;
};

}  // namespace puna
