// The rules for arrays.

#include <algorithm>
#include <bit>

#include "text/schema/numbers.h"
#include "text/schema/writer.h"

namespace puna::schema {
namespace {

constexpr size_t kMaxTallies = 4;
constexpr size_t kMaxStates = 2100;  // enough for any choice of 11 values
constexpr size_t kMaxUniqueValues = 64;

}  // namespace

void Writer::add_array(Symbol rule, ArrayShape array) {
  if (!array.repeating.empty())
    unenforced_.report(array.repeating, "it cannot be enforced in reverse");
  if (!array.unique.empty() && array.size.most > 1) {
    if (array.prefix.empty() && array.tallies.empty() && add_unique_array(rule, array)) return;
    unenforced_.report(array.unique,
                       "it can be enforced only where the items are a few listed values");
  }
  if (!array.tallies.empty()) {
    if (add_tallied_array(rule, array)) return;
    unenforced_.report(array.tallies[0].place, "it needs too many items to be counted");
  }
  add_plain_array(rule, array);
}

void Writer::add_plain_array(Symbol rule, const ArrayShape& array) {
  if (array.size.least == 0) add(rule, {square_.empty});
  if (array.size.most == 0) return;
  const int listed = std::clamp(int(array.prefix.size()), 1, array.size.most);
  const Symbol more = sequence({comma_, value(array.rest)});
  Symbol tail =
      sequence({repeat(more, std::max(array.size.least - listed, 0), array.size.room(listed)),
                square_.close});
  for (int i = listed - 1; i > 0; --i) {
    tail = sequence({comma_, value(array.item(size_t(i))), tail});
    if (i >= array.size.least) add(tail, {square_.close});
  }
  add(rule, {square_.open, value(array.item(0)), tail});
}

// Enforces `contains` with a rule for each state: the count of each tally, then the count of items.
// Counts saturate where more would change nothing. Returns false if there are too many states.
bool Writer::add_tallied_array(Symbol rule, const ArrayShape& array) {
  const auto& tallies = array.tallies;
  if (tallies.size() > kMaxTallies) return false;
  const auto ceiling = [](Count count) { return count.is_limited() ? count.most : count.least; };
  int last_index = std::max({ceiling(array.size), int(array.prefix.size()), 1});
  double states = 1;
  for (const auto& tally : tallies) {
    last_index = std::max(last_index, tally.from);
    states *= ceiling(tally.count) + 1.0;
  }
  if (states * last_index > kMaxStates) return false;

  using State = std::vector<int>;
  std::map<State, Symbol> rules;
  std::deque<State> open{State(tallies.size() + 1)};
  rules[open.front()] = rule;
  for (; !open.empty(); open.pop_front()) {
    const State& state = open.front();
    const Symbol here = rules.at(state);
    const int index = state.back();
    bool may_end = index >= array.size.least;
    for (size_t i = 0; i < tallies.size(); ++i) may_end &= tallies[i].count.has(state[i]);
    if (may_end) add(here, {index == 0 ? square_.empty : square_.close});
    if (index >= array.size.most) continue;
    for (unsigned counted = 0; counted < 1U << tallies.size(); ++counted) {
      State next = state;
      next.back() = std::min(index + 1, last_index);
      Term item = array.item(size_t(index));
      for (size_t i = 0; i < tallies.size(); ++i) {
        const auto& [wanted, count, from, place] = tallies[i];
        const bool matters = index >= from && (count.is_limited() || state[i] < count.least);
        if (counted >> i & 1) {
          item = matters && ++next[i] <= count.most ? formulas_.both(item, wanted) : Term::nothing;
        } else if (matters && count.is_limited()) {
          item = formulas_.both(item, !wanted);
        }
      }
      if (item == Term::nothing) continue;
      const auto [found, is_new] = rules.try_emplace(next);
      if (is_new) {
        found->second = grammar_.new_rule();
        open.push_back(next);
      }
      add(here, {index == 0 ? square_.open : comma_, value(item), found->second});
    }
  }
  return true;
}

// A shape for each value of the term, if they are few and none is a container.
std::optional<Shapes> Writer::few_scalars(Term term) {
  Shapes values;
  const auto insert = [&](const Shape& shape) {
    if (std::ranges::find(values, shape) == values.end()) values.push_back(shape);
    return values.size() <= kMaxUniqueValues;
  };
  for (const Shape& shape : solver_.shapes(term)) {
    const auto* number = std::get_if<NumberShape>(&shape);
    const auto* string = std::get_if<StringShape>(&shape);
    if (string != nullptr && string->choices != nullptr) {
      for (const std::string_view name : *string->choices) {
        if (!strings_.has(*string, name, true)) continue;
        if (!insert(formulas_[formulas_.one_of_names({name})].shape)) return {};
      }
    } else if (number != nullptr) {
      const auto listed = few_numbers(*number, kMaxUniqueValues);
      if (!listed) return {};
      for (const NumberShape& point : *listed) {
        if (!insert(point)) return {};
      }
    } else if (!std::holds_alternative<Constant>(shape) || !insert(shape)) {
      return {};
    }
  }
  return values;
}

// Enforces `uniqueItems` with a rule for each set of values used. Returns false if there are too
// many.
bool Writer::add_unique_array(Symbol rule, const ArrayShape& array) {
  const std::optional<Shapes> values = few_scalars(array.rest);
  if (!values) return false;
  double states = 0;
  double choices = 1;
  for (int used = 0; used <= int(values->size()) && used < array.size.most; ++used) {
    states += choices;
    choices *= double(int(values->size()) - used) / (used + 1);
  }
  if (states > kMaxStates) return false;

  std::vector<Symbol> items;
  for (const Shape& shape : *values) {
    if (!fill(items.emplace_back(grammar_.new_rule()), {shape})) return false;
  }
  std::map<uint64_t, Symbol> rules{{0, rule}};
  // A state leads only to larger ones, so the loop comes to each that it adds.
  for (const auto& [used, here] : rules) {
    const int count = std::popcount(used);
    if (count >= array.size.least) add(here, {count == 0 ? square_.empty : square_.close});
    for (size_t i = 0; i < items.size(); ++i) {
      if (used >> i & 1) continue;
      Symbol next = square_.close;
      if (count + 1 < array.size.most) {
        const auto [found, is_new] = rules.try_emplace(used | uint64_t{1} << i);
        if (is_new) found->second = grammar_.new_rule();
        next = found->second;
      }
      add(here, {count == 0 ? square_.open : comma_, items[i], next});
    }
  }
  return true;
}

}  // namespace puna::schema
