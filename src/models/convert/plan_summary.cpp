#include "models/convert/plan_summary.h"

#include <algorithm>
#include <cmath>

namespace puna {
namespace {

using Facts = std::vector<double>;

// A checksum that does not depend on the order of the values.
double total(const std::vector<float>& values) {
  double sum = 0;
  for (const float value : values) sum += std::abs(value);
  return sum;
}

template <class... Numbers>
Facts facts_of(Numbers... numbers) {
  return {double(numbers)...};
}

struct Describe {
  using Step = std::pair<const char*, Facts>;

  const Plan& plan;
  int width;

  Step operator()(const Gather& op) const { return {"embedding scale", facts_of(op.scale)}; }
  // Position 1 shows all of RoPE's frequencies. A single value, such as a query scale, changes only
  // at a far position.
  Step operator()(const HostInput& op) const {
    const std::vector<float> embedding(width);
    std::vector<float> row(width);
    op.fill({.position = width == 1 ? 1 << 22 : 1, .embedding = embedding.data()}, row);
    return {"RoPE", {row.begin(), row.end()}};
  }
  Step operator()(const Map& op) const {
    return {"activation, scale or cap", facts_of(op.function, total(op.constant))};
  }
  Step operator()(const Norm& op) const {
    return {"norm", facts_of(op.kind, op.group, total(op.gain), total(op.bias))};
  }
  Step operator()(const Linear& op) const {
    return {"feed-forward block", facts_of(op.activation, op.gate.has_value())};
  }
  Step operator()(const ExpertLinear& op) const { return (*this)(op.experts[0]); }
  Step operator()(const Route& op) const {
    const bool has_groups = op.groups > 1;
    return {"routing",
            facts_of(op.used, op.sigmoid, total(op.bias), op.groups, has_groups * op.groups_used,
                     has_groups * op.group_top, op.normalise, op.scale, total(op.expert_scales))};
  }
  Step operator()(const IndexTopK& op) const {
    return {"sparse attention", facts_of(op.block_cells, op.count)};
  }
  Step operator()(const Attend& op) const {
    const CacheShape& cache = plan.caches[op.cache];
    return {"attention scale, window or soft cap",
            facts_of(op.cache, op.scale, op.sees, op.soft_cap, total(op.slopes), total(op.sinks),
                     op.distance_biases.empty() ? 0 : total(op.distance_biases[0]), cache.window,
                     cache.heads)};
  }
  template <class SettledByShapes>
  Step operator()(const SettledByShapes& /*op*/) const {
    return {"order of blocks", {}};
  }
};

// Ops that the summary skips, since a GGUF may fuse, split and reorder matrices.
bool hands_on(const OpKind& kind) {
  const auto* linear = std::get_if<Linear>(&kind);
  return std::holds_alternative<Rearrange>(kind) || std::holds_alternative<SelectOutputs>(kind) ||
         (linear != nullptr && !linear->gate);
}

bool is_close(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a) + 1e-25; }

}  // namespace

PlanSummary::PlanSummary(const RecordedModel& model) {
  for (const auto& [role, entry] : model.plan.entries) {
    if (role != Role::replay) add_entry(model.plan, entry);  // replay only repeats main ops
  }
  steps_.push_back({"limit of positions", facts_of(model.position_limit, model.plan.long_after)});
  steps_.push_back({"first token", facts_of(model.has_encoder() ? model.decoder_start : 0)});
  for (const Pooling pooling : model.recipe.poolings) {
    steps_.push_back({"pooling", facts_of(pooling, model.recipe.normalises)});
  }
}

void PlanSummary::add_entry(const Plan& plan, const Entry& entry) {
  std::map<ValueId, size_t> made_by;
  for (const Op& op : entry.ops) {
    std::vector<size_t> sources;
    for (const ValueId input : op.inputs) {
      const ValueId owner = plan.values[input].owner;
      sources.push_back(made_by.at(owner == kNoValue ? input : owner));
    }
    if (hands_on(op.kind) && std::ranges::count(sources, sources[0]) == std::ssize(sources)) {
      made_by[op.output] = sources[0];
      continue;
    }
    const int width = op.output == kNoValue ? 0 : plan.values[op.output].width;
    auto [what, facts] = std::visit(Describe{plan, width}, op.kind);
    made_by[op.output] = steps_.size();
    Facts wiring = facts_of(op.kind.index(), width);
    for (const size_t source : sources) wiring.push_back(double(steps_.size() - source));
    steps_.push_back({what, std::move(facts)});
    steps_.push_back({"order of blocks", std::move(wiring)});
  }
}

std::optional<std::string> PlanSummary::difference_from(const PlanSummary& other) const {
  const auto [ours, theirs] = std::ranges::mismatch(
      steps_, other.steps_,
      [](const Step& a, const Step& b) { return std::ranges::equal(a.facts, b.facts, is_close); });
  if (ours != steps_.end()) return ours->what;
  return theirs != other.steps_.end() ? std::optional(theirs->what) : std::nullopt;
}

}  // namespace puna
