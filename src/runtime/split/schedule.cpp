#include "runtime/split/schedule.h"

#include <set>

namespace puna::split {
namespace {

// The parts that need what a CacheWrite stores.
using Readers = std::map<const Op*, std::set<int>>;

// An encoder's layers reuse one KV cache, so each reads only the latest write before it. Any other
// Attend reads the last write of each entry.
Readers find_readers(const Plan& plan, const OpNumbers& owners,
                     std::map<int, std::vector<const Op*>>& last_writes) {
  Readers readers;
  std::map<int, std::set<int>> lasting_readers;
  for (const auto& [role, entry] : plan.entries) {
    std::map<int, const Op*> latest;
    for (size_t i = 0; i < entry.ops.size(); ++i) {
      const Op& op = entry.ops[i];
      if (const auto* write = std::get_if<CacheWrite>(&op.kind)) latest[write->cache] = &op;
      if (const auto* attend = std::get_if<Attend>(&op.kind)) {
        (attend->sees == Attend::Sees::all ? readers[latest.at(attend->cache)]
                                           : lasting_readers[attend->cache])
            .insert(owners.at(role)[i]);
      }
    }
    for (const auto& [cache, write] : latest) last_writes[cache].push_back(write);
  }
  for (const auto& [cache, parts] : lasting_readers) {
    for (const Op* write : last_writes[cache]) readers[write].insert(parts.begin(), parts.end());
  }
  return readers;
}

std::vector<PlacedOp> place_ops(const Entry& entry, std::span<const int> owners, Readers& readers) {
  // A CacheWrite for another part is deferred to its first Attend, so that it adds no run.
  std::map<std::pair<int, int>, const Op*> deferred;  // by cache and part
  const auto attends_later = [&](size_t from, int cache, int part) {
    for (size_t i = from; i < entry.ops.size(); ++i) {
      const auto* attend = std::get_if<Attend>(&entry.ops[i].kind);
      if (attend != nullptr && attend->cache == cache && owners[i] == part) return true;
    }
    return false;
  };
  std::vector<PlacedOp> placed;
  for (size_t i = 0; i < entry.ops.size(); ++i) {
    const Op& op = entry.ops[i];
    const int owner = owners[i];
    if (const auto* write = std::get_if<CacheWrite>(&op.kind)) {
      if (readers[&op].empty()) readers[&op] = {owner};
      for (const int part : readers[&op]) {
        if (part != owner && attends_later(i, write->cache, part)) {
          deferred[{write->cache, part}] = &op;
        } else {
          placed.push_back({&op, part});
        }
      }
    } else if (const auto* attend = std::get_if<Attend>(&op.kind)) {
      if (const auto due = deferred.extract({attend->cache, owner})) {
        placed.push_back({due.mapped(), owner});
      }
      placed.push_back({&op, owner});
    } else if (std::holds_alternative<SelectOutputs>(op.kind)) {
      placed.push_back({&op, placed.empty() ? owner : placed.back().part});
    } else if (!std::holds_alternative<HostInput>(op.kind)) {
      placed.push_back({&op, owner});
    }
  }
  // When a part is split again, only its first run can read the values that were carried in.
  for (const Op& op : entry.ops) {
    const auto* input = std::get_if<HostInput>(&op.kind);
    if (input == nullptr || input->fill.target<CarriedColumns>() == nullptr) continue;
    placed.insert(placed.begin(), {&op, placed.at(0).part});
  }
  return placed;
}

// Puts each replayed op with its state. The ops are independent, so each part gets one run.
void replay_with_states(Schedule& schedule) {
  std::vector<PlacedOp>& replayed = schedule.entries.at(Role::replay);
  auto next = replayed.begin();
  for (const auto& [role, placed] : schedule.entries) {
    for (const auto& [op, part] : placed) {
      if (named_role(role) == Role::main && changes_state(op->kind)) next++->part = part;
    }
  }
  std::ranges::stable_sort(replayed, {}, &PlacedOp::part);
}

}  // namespace

Schedule make_schedule(const Plan& plan, const OpNumbers& owners) {
  std::map<int, std::vector<const Op*>> last_writes;
  Readers readers = find_readers(plan, owners, last_writes);
  Schedule schedule;
  for (const auto& [role, entry] : plan.entries) {
    schedule.entries[role] = place_ops(entry, owners.at(role), readers);
  }
  if (plan.entries.contains(Role::replay)) replay_with_states(schedule);
  for (const auto& [cache, writes] : last_writes) {
    schedule.sources[cache] = *readers[writes[0]].begin();
  }
  return schedule;
}

}  // namespace puna::split
