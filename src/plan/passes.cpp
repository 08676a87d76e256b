#include "plan/passes.h"

#include <algorithm>

#include "base/numbers.h"

namespace puna {
namespace {

constexpr size_t kLineFloats = 16;

}  // namespace

void select_outputs_early(Plan& plan, Entry& entry) {
  const auto needs_every_token = [](const Op& op) {
    return op.inputs.empty() || !is_row_local(op.kind);
  };
  const auto cut = std::find_if(entry.ops.rbegin(), entry.ops.rend(), needs_every_token).base();
  std::vector<Op> selections;
  std::map<ValueId, ValueId> selected;
  const auto narrow = [&](ValueId& value) {
    if (plan.values[plan.owner_of(value)].rows == Rows::outputs) return;
    const auto [found, is_new] = selected.emplace(value, ValueId(plan.values.size()));
    if (is_new) {
      plan.values.push_back({.width = plan.values[value].width, .rows = Rows::outputs});
      selections.push_back({SelectOutputs{}, {value}, found->second});
    }
    value = found->second;
  };
  for (auto op = cut; op != entry.ops.end(); ++op) {
    std::for_each(op->inputs.begin(), op->inputs.end(), narrow);
    plan.values[op->output].rows = Rows::outputs;
  }
  narrow(entry.result);
  entry.ops.insert(cut, selections.begin(), selections.end());
}

void assign_buffers(Plan& plan, const Entry& entry) {
  std::vector<size_t> last_use(plan.values.size(), SIZE_MAX);
  for (size_t i = 0; i < entry.ops.size(); ++i) {
    // A back end may store keys and values while the Attend that follows writes its output.
    const size_t end = std::holds_alternative<CacheWrite>(entry.ops[i].kind) ? i + 1 : i;
    for (const ValueId input : entry.ops[i].inputs) last_use[plan.owner_of(input)] = end;
  }
  const auto room_for = [&](ValueId value) {
    return round_up<size_t>(plan.values[value].width, kLineFloats);
  };
  std::map<size_t, ValueId> live;  // by offset
  for (size_t i = 0; i < entry.ops.size(); ++i) {
    std::erase_if(live, [&](const auto& placed) { return last_use[placed.second] < i; });
    const ValueId output = entry.ops[i].output;
    if (output == kNoValue || output == entry.result) continue;
    if (last_use[output] == SIZE_MAX) last_use[output] = i;
    size_t& offset = plan.values[output].offset;
    for (const auto& [other_offset, other] : live) {
      if (offset + room_for(output) <= other_offset) break;
      offset = other_offset + room_for(other);
    }
    live.emplace(offset, output);
    // An odd number of cache lines, so that rows spread over the cache's sets.
    plan.arena_stride = std::max(plan.arena_stride, (offset + room_for(output)) | kLineFloats);
  }
}

}  // namespace puna
