#include "plan/passes.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/numbers.h"

namespace puna {
namespace {

bool needs_every_token(const Op& op) {
  return !std::holds_alternative<RmsNorm>(op.kind) && !std::holds_alternative<Linear>(op.kind) &&
         !std::holds_alternative<Rope>(op.kind);
}

// Whole cache lines, and an odd number of them, so that rows spread over the cache's sets.
size_t stride_for(int width) { return (divide_up<size_t>(width, 16) | 1) * 16; }

}  // namespace

void select_outputs_early(Plan& plan) {
  const auto cut = std::find_if(plan.ops.rbegin(), plan.ops.rend(), needs_every_token).base();
  std::vector<Op> selections;
  std::map<ValueId, ValueId> selected;
  const auto narrow = [&](ValueId& value) {
    if (plan.values[value].rows == Rows::outputs) return;
    const auto [entry, is_new] = selected.emplace(value, ValueId(plan.values.size()));
    if (is_new) {
      plan.values.push_back({Rows::outputs, plan.values[value].width});
      selections.push_back({SelectOutputs{}, {value}, entry->second});
    }
    value = entry->second;
  };
  for (auto op = cut; op != plan.ops.end(); ++op) {
    std::for_each(op->inputs.begin(), op->inputs.end(), narrow);
    plan.values[op->output].rows = Rows::outputs;
  }
  narrow(plan.result);
  plan.ops.insert(cut, selections.begin(), selections.end());
}

void assign_buffers(Plan& plan) {
  std::vector<size_t> last_use(plan.values.size(), SIZE_MAX);
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    for (const ValueId input : plan.ops[i].inputs) last_use[input] = i;
  }
  std::map<size_t, ValueId> live;  // by offset
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    std::erase_if(live, [&](const auto& entry) { return last_use[entry.second] < i; });
    const ValueId output = plan.ops[i].output;
    if (output == kNoValue || output == plan.result) continue;
    ValueLayout& value = plan.values[output];
    value.stride = stride_for(value.width);
    for (const auto& [offset, other] : live) {
      if (value.offset + value.stride <= offset) break;
      value.offset = offset + plan.values[other].stride;
    }
    live.emplace(value.offset, output);
    plan.arena_floats_per_token =
        std::max(plan.arena_floats_per_token, value.offset + value.stride);
  }
  plan.values[plan.result].stride = plan.result_width();
}

}  // namespace puna
