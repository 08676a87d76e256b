#include "runtime/split/layers.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace puna::split {
namespace {

// The name of the op's matrix up to its first number, such as "blk.3"; empty if there is none.
std::string_view layer_name(const Op& op) {
  if (linears_of(op).empty()) return {};
  const std::string_view name = linears_of(op)[0].weights.matrix.name;
  for (size_t start = 0, dot = 0; (dot = name.find('.', start)) != name.npos; start = dot + 1) {
    if (name.find_first_not_of("0123456789", start) == dot) return name.substr(0, dot);
  }
  return {};
}

bool has_layers(Role role) {
  return named_role(role) == Role::encoder || named_role(role) == Role::main;
}

std::map<std::string_view, int> number_layers(const Plan& plan) {
  // The MTP head's layer does not count, though the main entry fills its KV cache.
  std::set<std::string_view> others = {""};
  for (const auto& [role, entry] : plan.entries) {
    if (has_layers(role)) continue;
    for (const Op& op : entry.ops) others.insert(layer_name(op));
  }
  std::map<std::string_view, int> numbers;
  for (const Role wanted : {Role::encoder, Role::main}) {
    for (const auto& [role, entry] : plan.entries) {
      if (named_role(role) != wanted) continue;
      for (const Op& op : entry.ops) {
        if (!others.contains(layer_name(op))) numbers.emplace(layer_name(op), numbers.size());
      }
    }
  }
  return numbers;
}

// For each op, the columns that a split just before it would have to pass on.
std::vector<int64_t> alive_before(const Plan& plan, const Entry& entry) {
  std::map<ValueId, size_t> made_at;
  std::map<ValueId, size_t> last_used_at;
  for (size_t i = 0; i < entry.ops.size(); ++i) {
    if (!std::holds_alternative<HostInput>(entry.ops[i].kind)) made_at[entry.ops[i].output] = i;
    for (const ValueId input : entry.ops[i].inputs) last_used_at[input] = i;
  }
  std::vector<int64_t> alive(entry.ops.size() + 1);
  for (const auto& [value, last] : last_used_at) {
    const auto made = made_at.find(plan.owner_of(value));
    if (made == made_at.end()) continue;
    alive[made->second + 1] += plan.values[value].width;
    alive[last + 1] -= plan.values[value].width;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

std::vector<int> layers_of(const Plan& plan, const Entry& entry,
                           const std::map<std::string_view, int>& numbers) {
  std::vector<std::pair<size_t, int>> matrices;  // the op, and its layer or -1
  for (size_t i = 0; i < entry.ops.size(); ++i) {
    if (linears_of(entry.ops[i]).empty()) continue;
    const auto found = numbers.find(layer_name(entry.ops[i]));
    matrices.emplace_back(i, found == numbers.end() ? -1 : found->second);
  }
  for (auto last = matrices.rbegin(); last != matrices.rend() && last->second < 0; ++last) {
    last->second = int(numbers.size());
  }
  const std::vector<int64_t> alive = alive_before(plan, entry);
  std::vector<int> layers(entry.ops.size(), matrices.empty() ? 0 : std::max(0, matrices[0].second));
  for (size_t i = 1; i < matrices.size(); ++i) {
    const auto [at, layer] = matrices[i];
    if (layer <= layers[at]) continue;
    const int64_t* least = std::min_element(&alive[matrices[i - 1].first + 1], &alive[at + 1]);
    std::fill(layers.begin() + (least - alive.data()), layers.end(), layer);
  }
  return layers;
}

}  // namespace

OpNumbers Layers::owners(std::span<const int> of_layers) const {
  OpNumbers all = of_ops;
  for (auto& [role, numbers] : all) {
    for (int& number : numbers) number = of_layers[number];
  }
  return all;
}

Layers find_layers(const Plan& plan) {
  const std::map<std::string_view, int> numbers = number_layers(plan);
  Layers layers{.count = int(numbers.size()), .weights = std::vector<uint64_t>(numbers.size() + 1)};
  const auto repeats = plan.repeated_matrices();
  const auto size_of = [&](const Weights& weights) {
    return repeats.contains(&weights.matrix) ? 0 : weights.matrix.size();
  };
  for (const auto& [role, entry] : plan.entries) {
    const std::vector<int>& own = layers.of_ops[role] =
        has_layers(role) ? layers_of(plan, entry, numbers)
                         : std::vector(entry.ops.size(), layers.count);
    for (size_t i = 0; i < own.size(); ++i) {
      for (const Linear& linear : linears_of(entry.ops[i])) {
        layers.weights[own[i]] +=
            size_of(linear.weights) + (linear.gate ? size_of(*linear.gate) : 0);
      }
    }
  }
  return layers;
}

}  // namespace puna::split
