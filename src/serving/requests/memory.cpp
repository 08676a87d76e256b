#include "serving/requests/memory.h"

#include <algorithm>
#include <thread>

#include "base/numbers.h"
#include "base/token.h"
#include "serving/catalog/request_error.h"

namespace puna::serving {
namespace {

constexpr uint64_t kLeastRequestMemory = 256 << 20;
// The tokenizer's worst case is a text in which each byte is a word.
constexpr uint64_t kScratchPerBodyByte = 32;
// The JSON stays, beside the typed request that is read from it.
constexpr uint64_t kCopiesOfJson = 2;
// The typed request, the scheduler's request and the job each have a prompt's tokens.
constexpr uint64_t kCopiesOfTokens = 3;

}  // namespace

uint64_t RequestBudgets::default_bytes(uint64_t memory) {
  return std::max(kLeastRequestMemory, memory / 4);
}

RequestBudgets& RequestBudgets::unlimited() {
  static RequestBudgets budgets(UINT64_MAX);
  return budgets;
}

void RequestMemory::refuse_oversize(uint64_t more_bytes, const char* what) const {
  const uint64_t bytes = request_.size() + reply_.size() + more_bytes;
  const uint64_t most = budgets_.held.most_for_one();
  if (bytes <= most) return;
  fail(
      "with {}, the request needs {} of memory, over the limit of {}; ask for less, or raise "
      "--request-memory",
      what, format_bytes(bytes), format_bytes(most));
}

void RequestMemory::hold(MemoryLease& lease, uint64_t bytes, const char* what) {
  refuse_oversize(bytes, what);
  if (!lease.try_add(bytes)) throw out_of_request_memory();
}

void RequestMemory::begin_preparing(uint64_t body_bytes, uint64_t json_bytes,
                                    const std::atomic<bool>& cancel) {
  const char* what = "its parsed JSON";
  refuse_oversize(kCopiesOfJson * json_bytes, what);
  while (!preparing_.try_add(kScratchPerBodyByte * body_bytes)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (cancel) throw cancelled();
  }
  hold(request_, kCopiesOfJson * json_bytes, what);
}

void RequestMemory::add_input(uint64_t text_bytes, uint64_t json_bytes) {
  hold(request_, kCopiesOfJson * json_bytes, "the stored conversation");
  if (!preparing_.try_add(kScratchPerBodyByte * text_bytes)) throw out_of_request_memory();
}

void RequestMemory::hold_prompts(uint64_t tokens, uint64_t other_bytes) {
  hold(request_, kCopiesOfTokens * sizeof(Token) * tokens + other_bytes, "its prompts");
}

}  // namespace puna::serving
