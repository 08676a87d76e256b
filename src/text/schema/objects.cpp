// The rules for objects.

#include <algorithm>

#include "text/grammar/parsers/regex.h"
#include "text/schema/writer.h"

namespace puna::schema {
namespace {

constexpr size_t kMaxShuffled = 7;  // any order takes a rule for each subset
constexpr size_t kMaxListedKeys = 256;
constexpr size_t kMaxWitnessCases = 256;
constexpr size_t kMaxCountedStates = 20'000;
constexpr std::string_view kBareKey = R"([^\x00-\x20"':,<>\[\]{}]+)";

// As Jinja's dictsort has it, which ignores case.
bool is_before(const ObjectShape::Member& a, const ObjectShape::Member& b) {
  const auto lower = [](char byte) {
    return byte >= 'A' && byte <= 'Z' ? byte + 32 : int(uint8_t(byte));
  };
  return std::ranges::lexicographical_compare(a.name, b.name, {}, lower, lower);
}

}  // namespace

void Writer::add_object(Symbol rule, ObjectShape object) {
  name_listed_keys(object);
  witness_cases_ = 0;
  place_witnesses(rule, std::move(object), {});
}

// Turns an enum of propertyNames into members: a grammar can keep only members from repeating.
void Writer::name_listed_keys(ObjectShape& object) {
  if (object.keys == Term::anything) return;
  Names names;
  for (const Shape& shape : solver_.shapes(object.keys)) {
    const auto* string = std::get_if<StringShape>(&shape);
    if (string == nullptr || string->choices == nullptr) continue;
    if (names.size() + string->choices->size() > kMaxListedKeys) return;
    names.insert(names.end(), string->choices->begin(), string->choices->end());
  }
  ObjectShape listed;
  for (const std::string_view name : names) {
    const auto known = std::ranges::find(listed.members, name, &ObjectShape::Member::name);
    if (known == listed.members.end()) listed.members.push_back({name});
  }
  if (auto named = solver_.intersect(object, listed)) object = std::move(*named);
}

// Tries each way to satisfy the witnesses: by a member, or by an undeclared key that comes last, so
// that no duplicate of the key can override it.
void Writer::place_witnesses(Symbol rule, ObjectShape object, std::optional<Entries> last) {
  if (object.witnesses.empty()) return add_members(rule, object, last);
  const Entries witness = object.witnesses.back();
  object.witnesses.pop_back();
  const auto go_on = [&](const ObjectShape& next, const std::optional<Entries>& next_last) {
    if (++witness_cases_ > kMaxWitnessCases) {
      throw Solver::TooHard{witness.place, "there are too many ways not to match it"};
    }
    place_witnesses(rule, next, next_last);
  };
  for (const auto& member : object.members) {
    const bool is_met = member.is_required && solver_.has_string(witness.keys, member.name, true) &&
                        solver_.is_surely_empty(formulas_.both(member.value, !witness.value));
    if (is_met) return go_on(object, last);
  }
  for (const auto& member : object.members) {
    if (!solver_.has_string(witness.keys, member.name, true)) continue;
    const auto next = solver_.intersect(object, {.members = {{member.name, witness.value, true}}});
    if (next) go_on(*next, last);
  }
  const auto has_room = [&](const Entries& wanted) {
    return std::ranges::any_of(solver_.other_entries(object), [&](const Entries& group) {
      return !solver_.is_surely_empty(formulas_.both(group.keys, wanted.keys)) &&
             !solver_.is_surely_empty(formulas_.both(group.value, wanted.value));
    });
  };
  if (!has_room(witness)) return;
  Entries merged = witness;
  if (last) {
    merged = {formulas_.both(last->keys, witness.keys), formulas_.both(last->value, witness.value)};
    if (!has_room(merged)) {
      throw Solver::TooHard{witness.place, "not to match it takes two undeclared keys"};
    }
  }
  go_on(object, merged);
}

Symbol Writer::other_member(const std::vector<Entries>& groups) {
  const Symbol rule = grammar_.new_rule();
  for (const Entries& group : groups) {
    const auto [found, is_new] = keys_.try_emplace(group.keys);
    if (is_new) found->second = strings(group.keys, spelling());
    const Symbol key =
        options_.raw_strings
            ? text(expressions_.both(found->second, parse_regex(expressions_, kBareKey)))
            : quoted(found->second);
    add(rule, {key, colon_, value(group.value)});
  }
  return rule;
}

// Adds a rule for each state: which members are behind us, and how many were written. Undeclared
// keys follow the members.
void Writer::add_members(Symbol rule, const ObjectShape& object,
                         const std::optional<Entries>& last) {
  Members members = object.members;
  std::erase_if(members, [&](const auto& member) {
    return !member.is_required && formulas_.unwrapped(member.value) == Term::nothing;
  });
  std::stable_partition(members.begin(), members.end(),
                        [](const auto& member) { return member.is_declared; });
  if (options_.raw_strings) std::ranges::stable_sort(members, is_before);
  std::vector<Symbol> written;
  for (const auto& member : members) {
    const Expr name = strings_.spell(member.name, spelling());
    const Symbol key = options_.raw_strings ? text(name) : quoted(name);
    written.push_back(sequence({key, colon_, value(member.value)}));
  }
  std::vector<Entries> groups = solver_.other_entries(object);
  const bool is_open = !groups.empty();
  const Symbol other = other_member(groups);
  Symbol last_other = other;
  if (last) {
    for (Entries& group : groups) {
      group = {formulas_.both(group.keys, last->keys), formulas_.both(group.value, last->value)};
    }
    last_other = other_member(groups);
  }

  Count size = object.size;
  const auto required = int(std::ranges::count_if(members, &ObjectShape::Member::is_required));
  if (size.least <= required) size.least = 0;
  if (!is_open && size.most >= int(members.size())) size.most = Count::kNoLimit;
  // Two other keys might be the same one, so only one of them counts towards the least.
  if (is_open && size.least > int(members.size()) + 1) {
    unenforced_.report(object.place,
                       "undeclared keys cannot be kept from repeating, so only one counts");
    size.least = int(members.size()) + 1;
  }
  const auto counted = [&] {
    return std::clamp(size.is_limited() ? size.most : size.least, 1, int(members.size()) + 1);
  };
  if (size != Count{} && size_t(counted()) * members.size() > kMaxCountedStates) {
    unenforced_.report(object.place, "there are too many properties to count");
    size = {};
  }

  const Symbol more = sequence({comma_, other});
  const auto add_end = [&](Symbol here, int count) {
    const Symbol lead = count == 0 ? curly_.open : comma_;
    if (!last && count >= size.least) add(here, {count == 0 ? curly_.empty : curly_.close});
    if (!is_open || count + 1 < size.least || count >= size.most) return;
    if (last) {
      const Symbol before = repeat(sequence({other, comma_}), 0, size.room(count + 1));
      add(here, {lead, before, last_other, curly_.close});
    } else {
      add(here, {lead, other, repeat(more, 0, size.room(count + 1)), curly_.close});
    }
  };

  const bool shuffles = options_.any_order && members.size() <= kMaxShuffled;
  size_t needed = 0;
  for (size_t i = 0; shuffles && i < members.size(); ++i) {
    needed |= size_t(members[i].is_required) << i;
  }
  // `past` is a set of members if it shuffles, and otherwise their number. A state leads only to
  // later ones, so the loop comes to each that it adds.
  std::map<std::pair<size_t, int>, Symbol> rules{{{0, 0}, grammar_.new_rule()}};
  const auto state = [&](size_t past, int count) {
    const auto [found, is_new] = rules.try_emplace({past, std::min(count, counted())});
    if (is_new) found->second = grammar_.new_rule();
    return found->second;
  };
  add(rule, {state(0, 0)});
  for (const auto& [key, here] : rules) {
    const auto [past, count] = key;
    const auto add_member = [&, here = here, count = count](size_t i, size_t then) {
      if (count >= size.most) return;
      add(here, {count == 0 ? curly_.open : comma_, written[i], state(then, count + 1)});
    };
    if (shuffles) {
      if ((past & needed) == needed) add_end(here, count);
      for (size_t i = 0; i < members.size(); ++i) {
        if ((past >> i & 1) == 0) add_member(i, past | size_t{1} << i);
      }
    } else if (past == members.size()) {
      add_end(here, count);
    } else {
      add_member(past, past + 1);
      if (!members[past].is_required) add(here, {state(past + 1, count)});
    }
  }
}

}  // namespace puna::schema
