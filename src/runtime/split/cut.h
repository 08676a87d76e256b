#pragma once

#include "runtime/split/layers.h"

// Splits a plan into parts, for several devices or ranks, which together give the same bits. Each
// run of consecutive ops becomes an entry of its part, which reads the values that are live before
// it from TokenInput::carried, and whose result is the values that are live after it.
namespace puna::split {

// The bytes of an unsplit page that a part holds: one layer's KV cache, index keys or state.
struct Share {
  size_t whole_offset = 0;
  size_t own_offset = 0;
  size_t size = 0;
  bool is_plain = false;  // has the portable layout on every back end
  bool is_source = true;  // if several parts hold a KV cache, only one is read
};

struct PartPlan {
  Plan plan;  // has the whole plan's streams, cut down to its own shares
  std::vector<std::vector<Share>> shares = {};  // by stream
};

// Consecutive ops of one entry, in one part.
struct Run {
  // The rows that the run computes: all tokens, the wanted outputs, or first one and then the
  // other.
  enum class Stage { tokens, selection, outputs };

  int part = 0;
  Role role = Role::main;  // of the run's entry in its part
  Stage stage = Stage::tokens;
  int carried_width = 0;  // the columns that it reads from the run before
  size_t saved_at = 0;    // its first column of Step::saved
};

struct Cut {
  std::vector<PartPlan> parts;
  std::map<Role, std::vector<Run>> runs = {};  // in order; the last gives the entry's result
};

// `owners` gives each op a part, with exceptions: a HostInput runs wherever it is used, a
// CacheWrite wherever its cache is attended to, a SelectOutputs with the op before it, and a
// replayed op where its state is. No weight is read, and the result does not refer to `plan`. A
// part of a split by layers may be split again.
Cut cut_plan(const Plan& plan, const OpNumbers& owners, int parts);

// The largest KV cache of the whole plan for which the part's shares fit in `room`.
uint64_t largest_pool(const Plan& whole, const Plan& part, uint64_t room);

}  // namespace puna::split
