#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/portable_math.h"

namespace puna {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Lets threads wait for a condition on atomics: a short spin, then sleep.
class Signal {
 public:
  template <class Condition>
  void wait(Condition ready) {
    // Longer than the gaps between the jobs of one step.
    constexpr auto kSpin = std::chrono::microseconds(500);
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    do {
      for (int i = 0; i < 128; ++i) {
        if (ready()) return;
        relax();
      }
      std::this_thread::yield();  // the thread that we wait for may need this core
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// A thread's unclaimed items. Both ends share a word, so one compare-and-swap claims an item.
class alignas(128) Range {
 public:
  void assign(int64_t begin, int64_t end) { ends_ = uint64_t(end) << 32 | uint64_t(begin); }

  // Claims the lowest or the highest item. Returns -1 if none is left.
  int take(bool lowest) {
    uint64_t ends = ends_;
    while (true) {
      const auto begin = int(uint32_t(ends));
      const auto end = int(ends >> 32);
      if (begin == end) return -1;
      if (ends_.compare_exchange_weak(ends, lowest ? ends + 1 : ends - (uint64_t{1} << 32))) {
        return lowest ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<uint64_t> ends_ = 0;
};

}  // namespace

struct ThreadPool::State {
  explicit State(int threads) : ranges(threads) {}

  ~State() {
    stopping = true;
    ++jobs;
    job_posted.notify();
    for (std::thread& worker : workers) worker.join();
  }

  // `task` is safe to read here: the job cannot end while this thread holds one of its items.
  void work(int thread) {
    for (size_t i = 0; i < ranges.size(); ++i) {
      Range& range = ranges[(thread + i) % ranges.size()];
      int done = 0;
      for (int item = range.take(i == 0); item >= 0; item = range.take(i == 0), ++done) {
        try {
          call(task, item, thread);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
      if (done > 0 && (unfinished -= done) == 0) job_finished.notify();
    }
  }

  void serve(int thread) {
    const portable::FloatMode float_mode;
    for (uint64_t seen = 0; !stopping;) {
      job_posted.wait([&] { return jobs != seen || stopping; });
      seen = jobs;
      work(thread);
    }
  }

  alignas(128) std::atomic<int> unfinished = 0;
  Signal job_finished;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  alignas(128) std::atomic<uint64_t> jobs = 0;
  std::atomic<bool> stopping = false;
  const void* task = nullptr;
  Call call = nullptr;
  std::vector<Range> ranges;
  Signal job_posted;
  std::vector<std::thread> workers;
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(threads)) {
  PUNA_ASSERT(threads >= 1);
  try {
    for (int i = 1; i < threads; ++i) state_->workers.emplace_back(&State::serve, state_.get(), i);
  } catch (const std::system_error& error) {
    fail("cannot start {} threads: {}; ask for fewer with -t", threads, error.what());
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return int(state_->ranges.size()); }

void ThreadPool::dispatch(int count, const void* task, Call call) {
  const int threads = size();
  if (count <= 1 || threads == 1) {
    for (int item = 0; item < count; ++item) call(task, item, 0);
    return;
  }
  State& state = *state_;
  state.task = task;
  state.call = call;
  state.unfinished = count;
  for (int64_t i = 0; i < threads; ++i) {
    state.ranges[i].assign(count * i / threads, count * (i + 1) / threads);
  }
  ++state.jobs;
  state.job_posted.notify();
  state.work(0);
  state.job_finished.wait([&] { return state.unfinished == 0; });
  if (state.failed) {
    state.failed = false;
    std::rethrow_exception(std::exchange(state.failure, nullptr));
  }
}

}  // namespace puna
