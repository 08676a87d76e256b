#include "cuda/emulator/threads.h"

#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <numeric>
#include <random>

#include "backends/cuda/launch.h"
#include "base/os/memory.h"

namespace puna::cuda::emulator {

Position position;

namespace {

// Boost's own fibers tell ASan of their stacks only when built on ucontext, which is far slower.
namespace context = boost::context::detail;

constexpr int kMostThreads = 1024;
constexpr size_t kStackBytes = size_t{128} << 10;

struct Stack {
  const void* bottom = nullptr;
  size_t size = 0;
};

enum class State { at_warp, at_barrier, ended };

struct Fiber {
  context::fcontext_t resume = nullptr;
  Stack stack;
  State state = State::ended;
  Resolve resolve = nullptr;
};

std::array<Fiber, kMostThreads> fibers;
std::array<void*, kMostThreads> all_operands;
context::fcontext_t scheduler;
Stack scheduler_stack;
const std::function<void()>* current_kernel;
std::minstd_rand order(1);

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "In block %d of a kernel, %s\n", position.block, rule);
  std::abort();
}

void arrive([[maybe_unused]] void* frames, [[maybe_unused]] Stack& left) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(frames, &left.bottom, &left.size);
#endif
}

context::fcontext_t jump(context::fcontext_t to, Stack& stack) {
  void* frames = nullptr;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&frames, stack.bottom, stack.size);
#endif
  const context::fcontext_t from = context::jump_fcontext(to, nullptr).fctx;
  arrive(frames, stack);
  return from;
}

void pause(State state) {
  fibers[position.thread].state = state;
  scheduler = jump(scheduler, scheduler_stack);
}

void serve(context::transfer_t first) {
  arrive(nullptr, scheduler_stack);
  scheduler = first.fctx;
  while (true) {
    (*current_kernel)();
    pause(State::ended);
  }
}

void resume(int thread) {
  static const Mapping stacks = Mapping::allocate(kMostThreads * kStackBytes);
  Fiber& fiber = fibers[position.thread = thread];
  if (fiber.resume == nullptr) {
    fiber.stack = {stacks.data() + thread * kStackBytes, kStackBytes};
    // The tops are staggered, or they would all compete for the same few cache sets.
    const size_t size = kStackBytes - thread % kWarp * 1088;
    fiber.resume = context::make_fcontext(stacks.data() + thread * kStackBytes + size, size, serve);
  }
  fiber.resume = jump(fiber.resume, fiber.stack);
}

std::vector<int> shuffled(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  std::ranges::shuffle(all, order);
  return all;
}

// Until all its lanes have ended or are at the barrier.
State run_warp(int first) {
  while (true) {
    const int start = int(order() % kWarp);
    const int step = int(order() % kWarp) | 1;
    for (int i = 0; i < kWarp; ++i) resume(first + (start + i * step) % kWarp);
    const Fiber& leader = fibers[first];
    for (int i = 1; i < kWarp; ++i) {
      const Fiber& other = fibers[first + i];
      require(other.state == leader.state &&
                  (other.state != State::at_warp || other.resolve == leader.resolve),
              "the lanes of a warp wait for different things");
    }
    if (leader.state != State::at_warp) return leader.state;
    leader.resolve(&all_operands[first]);
  }
}

}  // namespace

void run_grid(int blocks, int threads, const std::function<void()>& kernel) {
  require(blocks > 0 && threads > 0 && threads % kWarp == 0, "the grid has no whole warps");
  current_kernel = &kernel;
  for (const int block : shuffled(blocks)) {
    position = {0, threads, block, blocks};
    for (int ended = 0; ended == 0;) {
      for (const int warp : shuffled(threads / kWarp)) {
        ended += run_warp(warp * kWarp) == State::ended ? kWarp : 0;
      }
      require(ended == 0 || ended == threads, "only some threads reach a barrier");
    }
  }
}

void wait_for_block() { pause(State::at_barrier); }

void wait_for_warp(Resolve resolve, void* operands) {
  fibers[position.thread].resolve = resolve;
  all_operands[position.thread] = operands;
  pause(State::at_warp);
}

}  // namespace puna::cuda::emulator
