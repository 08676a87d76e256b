#pragma once

#include "runtime/split/layers.h"

// A plan as several smaller ones, which together give its bits. They need no op of their own: each
// run of ops is an entry that reads the values alive before it from TokenInput::carried, and whose
// result is the values alive after it.
namespace puna::split {

// Bytes of a whole page that a part holds: one cache, one op's index keys or one op's state.
struct Share {
  size_t whole_offset = 0;
  size_t own_offset = 0;
  size_t size = 0;
  bool is_plain = false;  // so every back end keeps it as the reference does
  bool is_source = true;  // of several parts that hold a cache, just one is read
};

struct PartPlan {
  Plan plan;  // with the whole plan's streams, each of only its own shares
  std::vector<std::vector<Share>> shares = {};  // by stream
};

// Consecutive ops of one entry, in one part.
struct Run {
  // Whether its rows are a step's tokens, or the wanted ones, or change from those to these.
  enum class Stage { tokens, selection, outputs };

  int part = 0;
  Role role = Role::main;  // in that part
  Stage stage = Stage::tokens;
  int carried_width = 0;  // that it reads for each row
  size_t saved_at = 0;    // its first column of Step::saved
};

struct Cut {
  std::vector<PartPlan> parts;
  std::map<Role, std::vector<Run>> runs = {};  // in order; the last gives the entry's result
};

// `owners` has a part for each op, which some ops do not heed: a HostInput runs wherever it is
// used, a CacheWrite wherever its cache is attended to, a SelectOutputs with the op before it, and
// a replayed op where its state is. It reads no weight, and the result does not refer to `plan`.
// A part of a cut by layers may be cut again.
Cut cut_plan(const Plan& plan, const OpNumbers& owners, int parts);

// The most that a pool of the whole plan's pages may hold, if the part has `room` for its shares.
uint64_t largest_pool(const Plan& whole, const Plan& part, uint64_t room);

}  // namespace puna::split
