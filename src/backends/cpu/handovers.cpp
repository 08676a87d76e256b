#include "backends/cpu/handovers.h"

#include <algorithm>

namespace puna::cpu {
namespace {

// Whether one converted input, with the rows in the writer's order, serves all of the reader.
bool can_hand_over(const Plan& plan, const Op& writer, const Op& reader) {
  const auto linears = linears_of(reader);
  if (linears.empty() || reader.kind.index() != writer.kind.index()) return false;
  const auto is_alike = [&](const Linear& linear) {
    return !linear.gate && linear.weights.terms.empty() &&
           linear.weights.matrix.format == linears[0].weights.matrix.format;
  };
  if (!std::ranges::all_of(linears, is_alike)) return false;
  const auto* experts = std::get_if<ExpertLinear>(&writer.kind);
  if (experts == nullptr) return writer.inputs.size() == 1;
  const int slots = std::get<ExpertLinear>(reader.kind).slots;
  return slots == experts->slots && linears.size() == experts->experts.size() &&
         slots * linears[0].weights.matrix.columns() == plan.values[writer.output].width &&
         std::equal(reader.inputs.begin() + 1, reader.inputs.end(), writer.inputs.begin() + 1,
                    writer.inputs.end());
}

std::optional<Function> activation_of(const Op& writer, const Op& next) {
  const auto* map = std::get_if<Map>(&next.kind);
  const auto has_gate = [](const Linear& linear) { return linear.gate.has_value(); };
  if (map == nullptr || next.inputs.size() > 1 || !map->constant.empty() ||
      std::ranges::any_of(linears_of(writer), has_gate)) {
    return {};
  }
  return map->function;
}

}  // namespace

std::unordered_map<const Op*, Handover> find_handovers(const Plan& plan) {
  std::vector<int> uses(plan.values.size());
  for (const auto& [role, entry] : plan.entries) {
    if (entry.result != kNoValue) ++uses[plan.owner_of(entry.result)];
    for (const Op& op : entry.ops) {
      for (const ValueId input : op.inputs) ++uses[plan.owner_of(input)];
    }
  }
  const auto feeds_only = [&](const Op& op, const Op& next) {
    return uses[op.output] == 1 && !next.inputs.empty() && next.inputs[0] == op.output;
  };
  std::unordered_map<const Op*, Handover> handovers;
  for (const auto& [role, entry] : plan.entries) {
    const std::vector<Op>& ops = entry.ops;
    for (size_t i = 0; i + 1 < ops.size(); ++i) {
      if (linears_of(ops[i]).empty() || !feeds_only(ops[i], ops[i + 1])) continue;
      const std::optional<Function> activation = activation_of(ops[i], ops[i + 1]);
      const size_t reader = i + (activation ? 2 : 1);
      if (reader < ops.size() && feeds_only(ops[reader - 1], ops[reader]) &&
          can_hand_over(plan, ops[i], ops[reader])) {
        handovers[&ops[i]] = {&ops[reader], activation};
        i = reader;
      }
    }
  }
  return handovers;
}

}  // namespace puna::cpu
