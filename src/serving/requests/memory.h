#pragma once

#include <atomic>

#include "base/memory_budget.h"

namespace puna::serving {

// --request-memory, divided among the stages of a request. A request waits only for a later stage
// than those that it holds, so waits cannot form a cycle.
struct RequestBudgets {
  explicit RequestBudgets(uint64_t bytes)
      : bodies(bytes / 4, true), preparing(bytes / 4, true), held(bytes / 2) {}

  // What there is by default, for a server with this --memory.
  static uint64_t default_bytes(uint64_t memory);
  // For callers that bound their own requests: `puna batch` and the C interface.
  static RequestBudgets& unlimited();

  MemoryBudget bodies;     // being read, or waiting to be parsed
  MemoryBudget preparing;  // the scratch of parsing, rendering and tokenizing
  MemoryBudget held;       // parsed requests, prompts, replies, and responses not yet sent
};

// What one request holds of the budgets. Sizes are estimates, made before the memory is taken. What
// does not fit throws an error, which is `busy` if it would fit once other requests have ended.
class RequestMemory {
 public:
  explicit RequestMemory(RequestBudgets& budgets = RequestBudgets::unlimited())
      : body(budgets.bodies),
        budgets_(budgets),
        preparing_(budgets.preparing),
        request_(budgets.held),
        reply_(budgets.held, MemoryLease::Use::results) {}

  // Waits until there is room to prepare a body of this size, and holds its parsed JSON.
  void begin_preparing(uint64_t body_bytes, uint64_t json_bytes, const std::atomic<bool>& cancel);
  // The same for stored JSON that the body refers to. It throws where that would wait, since
  // requests that each hold a part of the scratch could wait for each other.
  void add_input(uint64_t text_bytes, uint64_t json_bytes);
  // Holds prompts, and what else the request keeps while it waits and runs.
  void hold_prompts(uint64_t tokens, uint64_t other_bytes = 0);
  void end_preparing() { preparing_.release(); }
  // Holds a part of the reply, with what it takes to write the response.
  void hold_reply(uint64_t bytes) { hold(reply_, bytes, "its response"); }
  // The same for text, which is copied into the response's JSON and from there into its body.
  void hold_response_text(uint64_t bytes) { hold_reply(3 * bytes); }
  void release_reply() { reply_.release(); }

  MemoryLease body;

 private:
  void refuse_oversize(uint64_t more_bytes, const char* what) const;
  void hold(MemoryLease& lease, uint64_t bytes, const char* what);

  RequestBudgets& budgets_;
  MemoryLease preparing_;
  MemoryLease request_;
  MemoryLease reply_;
};

}  // namespace puna::serving
