#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/portable_math.h"

namespace puna {
namespace {

// A job and a range each fit one word: the job's serial number, and kUnitBits of their own. Threads
// claim units, which are items or, in a job with too many for those bits, runs of items.
constexpr int kUnitBits = 20;
constexpr uint64_t kUnitMask = (uint64_t{1} << kUnitBits) - 1;
constexpr int kEndBits = kUnitBits / 2;
constexpr int kMostRangeUnits = (1 << kEndBits) - 1;
// A claim takes this fraction of what is left of a range, so that claims are few but end small.
constexpr int kClaimDivisor = 8;
// The most threads that share a counter, and the most that one thread wakes.
constexpr int kFanOut = 8;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if the condition does not come true soon.
template <class Condition>
bool spin_until(Condition ready) {
  // Longer than the gaps between the jobs of one step.
  constexpr auto kSpin = std::chrono::microseconds(500);
  if (ready()) return true;
  const auto deadline = Clock::now() + kSpin;
  do {
    for (int i = 0; i < 128; ++i) {
      if (ready()) return true;
      relax();
    }
    std::this_thread::yield();  // the thread that we wait for may need this core
  } while (Clock::now() < deadline);
  return false;
}

// Lets one thread sleep until a condition on atomics holds.
class alignas(128) Signal {
 public:
  template <class Condition>
  void wait(Condition ready) {
    std::unique_lock lock(mutex_);
    is_waiting_ = true;
    wake_.wait(lock, ready);
    is_waiting_ = false;
  }

  void notify() {
    if (!is_waiting_) return;
    mutex_.lock();  // the sleeper is now either before its test of the condition, or asleep
    mutex_.unlock();
    wake_.notify_one();
  }

 private:
  std::atomic<bool> is_waiting_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

struct PoolJob {
  uint64_t word = 0;

  uint64_t serial() const { return word & ~kUnitMask; }
  int units() const { return int(word & kUnitMask); }
  PoolJob next(int unit_count) const { return {serial() + kUnitMask + 1 + unit_count}; }
};

struct Claim {
  int begin = 0;
  int end = 0;
};

// The unclaimed units of a thread's range. One that still has an earlier job's serial number is
// whole, so posting a job writes no range.
class alignas(128) Range {
 public:
  // Claims some of the lowest or the highest of `size` units. None if the job is over.
  Claim take(PoolJob job, int size, bool lowest) {
    uint64_t word = word_;
    while (true) {
      const auto age = int64_t(job.serial() - (word & ~kUnitMask));
      const int begin = age > 0 ? 0 : int(word & kMostRangeUnits);
      const int end = age > 0 ? size : int(word >> kEndBits & kMostRangeUnits);
      if (age < 0 || begin == end) return {};
      const int count = std::max(1, (end - begin) / kClaimDivisor);
      const int cut = lowest ? begin + count : end - count;
      const Claim left = lowest ? Claim{cut, end} : Claim{begin, cut};
      if (word_.compare_exchange_weak(word, job.serial() | left.end << kEndBits | left.begin)) {
        return lowest ? Claim{begin, cut} : Claim{cut, end};
      }
    }
  }

 private:
  std::atomic<uint64_t> word_ = 0;
};

// What a worker will read next. Only that worker touches it.
struct alignas(128) Upcoming {
  std::span<const uint8_t> bytes;

  // Brings the next few cache lines into L2. Returns false if none is left.
  bool prefetch_some() {
    const size_t size = std::min<size_t>(bytes.size(), 1024);
    for (size_t at = 0; at < size; at += 64) __builtin_prefetch(&bytes[at], 0, 2);
    bytes = bytes.subspan(size);
    return size > 0;
  }
};

// A few neighbouring threads. Their ranges share a count of finished units, and a hint for thieves.
struct Team {
  int first = 0;
  int end = 0;
  int node = 0;
  std::vector<Team*> victims;  // all teams: this one, those of its NUMA node, and then the rest
  alignas(128) std::atomic<int> finished = 0;
  alignas(128) std::atomic<uint64_t> drained = 0;  // a job of which the ranges have nothing left
};

}  // namespace

struct ThreadPool::State {
  explicit State(std::vector<ThreadGroup> placed) : groups(std::move(placed)) {
    for (const ThreadGroup& group : groups) {
      PUNA_ASSERT(group.threads >= 1);
      const int count = divide_up(group.threads, kFanOut);
      for (int i = 0; i < count; ++i) {
        Team& team = *teams.emplace_back(std::make_unique<Team>());
        team.first = threads + group.threads * i / count;
        team.end = threads + group.threads * (i + 1) / count;
        team.node = group.node;
      }
      threads += group.threads;
    }
    for (size_t own = 0; own < teams.size(); ++own) {
      std::vector<Team*>& victims = teams[own]->victims;
      for (size_t i = 0; i < teams.size(); ++i) {
        victims.push_back(teams[(own + i) % teams.size()].get());
      }
      std::stable_partition(victims.begin(), victims.end(),
                            [&](const Team* team) { return team->node == teams[own]->node; });
    }
    ranges = std::vector<Range>(threads);
    upcoming.resize(threads);
    signals = std::vector<Signal>(threads);
    asleep = std::vector<std::atomic<uint64_t>>(divide_up(threads, 64));
  }

  ~State() {
    stopping = true;
    for (Signal& signal : signals) signal.notify();
    for (std::thread& worker : workers) worker.join();
  }

  // Rounded up, so that the caller has a part even in a job with fewer items than threads.
  int start_of(int count, int thread) const {
    return int(divide_up(int64_t{count} * thread, int64_t{threads}));
  }
  int first_unit(PoolJob job, int thread) const { return start_of(job.units(), thread); }
  bool has_part(PoolJob job, int thread) const {
    return job.units() >= threads || first_unit(job, thread) < first_unit(job, thread + 1);
  }

  // Runs what it can claim of `owner`'s range, and returns how many units that was. The task is
  // safe to read here: the job cannot end while this thread holds one of its units.
  int drain(PoolJob job, int owner, int thread) {
    const int first = first_unit(job, owner);
    const int size = first_unit(job, owner + 1) - first;
    int done = 0;
    while (done < size) {
      const Claim claim = ranges[owner].take(job, size, owner == thread);
      if (claim.begin == claim.end) break;
      const auto item_of = [&](int unit) {
        return items == job.units() ? unit : int(int64_t{items} * unit / job.units());
      };
      const int end = item_of(first + claim.end);
      for (int item = item_of(first + claim.begin); item < end; ++item) {
        try {
          call(task, item, thread);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
      done += claim.end - claim.begin;
    }
    return done;
  }

  // Only the thread that finishes a team's last unit touches the counter that all teams share.
  void count_finished(PoolJob job, Team& team, int units) {
    if (units == 0) return;
    if (teams.size() > 1) {
      const int all = first_unit(job, team.end) - first_unit(job, team.first);
      if ((team.finished += units) < all) return;
      team.finished.store(0, std::memory_order_relaxed);
      units = all;
    }
    const uint64_t last = finished_after_job;
    if ((finished += units) == last) signals[0].notify();
  }

  void work(PoolJob job, int thread, Team& own) {
    count_finished(job, own, drain(job, thread, thread));
    const bool has_hints = teams.size() > 1;
    for (Team* team : own.victims) {
      if (thread == 0 ? has_hints && is_finished() : posted != job.word) return;
      if (has_hints && team->drained.load(std::memory_order_relaxed) == job.word) continue;
      const int size = team->end - team->first;
      for (int i = 0; i < size; ++i) {
        // Each thief starts at another range.
        const int owner = team->first + (thread - own.first + i) % size;
        if (owner != thread) count_finished(job, *team, drain(job, owner, thread));
      }
      if (has_hints) team->drained.store(job.word, std::memory_order_relaxed);
    }
  }

  bool is_finished() const { return finished == finished_after_job; }

  // Wakes a few of the sleeping threads that have a part in the job. Each of them does the same.
  void wake_some(PoolJob job) {
    int woken = 0;
    for (size_t word = 0; word < asleep.size(); ++word) {
      for (uint64_t left = asleep[word]; left != 0; left &= left - 1) {
        const int thread = int(word) * 64 + std::countr_zero(left);
        const uint64_t bit = uint64_t{1} << thread % 64;
        if (!has_part(job, thread) || (asleep[word].fetch_and(~bit) & bit) == 0) continue;
        signals[thread].notify();
        if (++woken == kFanOut) return;
      }
    }
  }

  void serve(int thread, Team& team) {
    const portable::FloatMode float_mode;
    PoolJob job;
    const auto is_needed = [&] {
      const uint64_t seen = std::exchange(job.word, posted);
      return (job.word != seen && has_part(job, thread)) || stopping;
    };
    std::atomic<uint64_t>& sleepers = asleep[thread / 64];
    const uint64_t bit = uint64_t{1} << thread % 64;
    while (true) {
      bool is_called = is_needed();
      while (!is_called && upcoming[thread].prefetch_some()) is_called = is_needed();
      if (!is_called && !spin_until(is_needed)) {
        sleepers |= bit;
        if (!is_needed()) signals[thread].wait([&] { return (sleepers & bit) == 0 || stopping; });
        sleepers &= ~bit;
        job.word = posted;
        wake_some(job);
      }
      if (stopping) return;
      work(job, thread, team);
    }
  }

  // Fixed after the start.
  std::vector<ThreadGroup> groups;
  int threads = 0;
  std::vector<std::unique_ptr<Team>> teams;
  std::vector<Range> ranges;
  std::vector<Upcoming> upcoming;
  std::vector<Signal> signals;
  std::vector<std::atomic<uint64_t>> asleep;  // a bit for each worker that needs waking
  std::vector<std::thread> workers;
  std::vector<JobTime>* log = nullptr;

  // The only cache line that posting a job writes.
  alignas(128) std::atomic<uint64_t> posted = 0;
  std::atomic<bool> stopping = false;
  const void* task = nullptr;
  Call call = nullptr;
  int items = 0;
  uint64_t finished_after_job = 0;

  alignas(128) std::atomic<uint64_t> finished = 0;  // the units of all jobs so far
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

ThreadPool::ThreadPool(int threads)
    : ThreadPool(threads > 1 ? place_threads(threads, allowed_cpus())
                             : std::vector<ThreadGroup>{{threads}}) {}

ThreadPool::ThreadPool(std::vector<ThreadGroup> groups)
    : state_(std::make_unique<State>(std::move(groups))) {
  State* const state = state_.get();
  auto team = state->teams.begin();
  int thread = 0;
  try {
    for (const ThreadGroup& group : state->groups) {
      for (const int end = thread + group.threads; thread < end; ++thread) {
        if (thread == (*team)->end) ++team;
        if (thread == 0) continue;
        state->workers.emplace_back([state, thread, &group, own = team->get()] {
          if (!group.cpus.empty()) bind_this_thread(group.cpus);
          state->serve(thread, *own);
        });
      }
    }
  } catch (const std::system_error& error) {
    fail("cannot start {} threads: {}; ask for fewer with -t", size(), error.what());
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return state_->threads; }

std::span<const ThreadGroup> ThreadPool::groups() const { return state_->groups; }

int ThreadPool::first_item(int count, int thread) const { return state_->start_of(count, thread); }

void ThreadPool::prefetch_when_idle(int thread, std::span<const uint8_t> bytes) {
  state_->upcoming[thread].bytes = bytes;
}

void ThreadPool::log_jobs(std::vector<JobTime>* log) { state_->log = log; }

void ThreadPool::dispatch(int count, const void* task, Call call) {
  State& state = *state_;
  const auto run_here = [&] {
    for (int item = 0; item < count; ++item) call(task, item, 0);
  };
  if (count > 1 && state.log != nullptr) {
    const Clock::time_point start = Clock::now();
    run_here();
    return state.log->push_back({count, seconds_since(start)});
  }
  if (count <= 1 || state.threads == 1) return run_here();

  const PoolJob job = PoolJob{state.posted}.next(
      std::min({count, kMostRangeUnits * state.threads, int(kUnitMask)}));
  state.task = task;
  state.call = call;
  state.items = count;
  state.finished_after_job += job.units();
  state.posted = job.word;
  state.wake_some(job);
  state.work(job, 0, *state.teams[0]);
  const auto is_finished = [&] { return state.is_finished(); };
  if (!spin_until(is_finished)) state.signals[0].wait(is_finished);
  if (state.failed) {
    state.failed = false;
    std::rethrow_exception(std::exchange(state.failure, nullptr));
  }
}

}  // namespace puna
