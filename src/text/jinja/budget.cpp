#include "text/jinja/budget.h"

#include "base/error.h"

namespace puna::jinja {
namespace {

thread_local Budget* current = nullptr;

constexpr size_t kAllocationOverhead = 16;

}  // namespace

Budget::Budget(const Limits& limits) : limits_(limits) {
  PUNA_ASSERT(current == nullptr);
  current = this;
}

Budget::~Budget() { current = nullptr; }

const Limits& Budget::limits() { return current->limits_; }

bool Budget::is_spent() { return current->steps_ > limits().steps; }

void Budget::spend(size_t steps) {
  current->steps_ += int64_t(steps);
  if (is_spent()) {
    fail("the template ran past the limit of {} steps", limits().steps);
  }
}

void Budget::allocate(size_t bytes) {
  PUNA_ASSERT(current != nullptr);
  if (current->memory_ + bytes + kAllocationOverhead > limits().memory_bytes) {
    fail("the template needs more memory than the limit of {} MiB", limits().memory_bytes >> 20);
  }
  spend(2 + bytes / 64);
  current->memory_ += bytes + kAllocationOverhead;
}

void Budget::release(size_t bytes) { current->memory_ -= bytes + kAllocationOverhead; }

Budget::Level::Level() {
  spend();
  if (current->depth_ == limits().depth) {
    fail("the template recurses deeper than the limit of {} levels", limits().depth);
  }
  ++current->depth_;
}

Budget::Level::~Level() { --current->depth_; }

}  // namespace puna::jinja
