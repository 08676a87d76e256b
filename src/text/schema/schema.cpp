#include "text/schema/schema.h"

#include <algorithm>

#include "text/grammar/budget.h"
#include "text/schema/reader.h"
#include "text/schema/writer.h"

namespace puna {

using namespace schema;

namespace {

constexpr int64_t kTrialSteps = WorkBudget::kSteps / 4;

// As much again stays in reserve, for the schemas that are left out and the rest of the grammar.
int64_t trial_steps(const WorkBudget& budget) {
  return std::min({kTrialSteps, budget.left() - kTrialSteps, budget.left_for_schemas()});
}

}  // namespace

struct SchemaRules::Parts {
  Parts(Grammar& grammar, const nlohmann::ordered_json& json, SchemaOptions options, Effort effort)
      : expressions(grammar.expressions),
        unenforced(options.relaxes),
        strings(grammar.expressions),
        solver(formulas, strings, unenforced, grammar.budget()),
        writer(grammar, std::move(options), formulas, strings, solver, unenforced),
        root(read_schema(json, effort, formulas, strings, unenforced)) {}

  static Effort affordable_effort(const nlohmann::ordered_json& json, SchemaOptions options,
                                  WorkBudget& budget);

  // The values of `wider` that the schema admits.
  Symbol write(Term wider, std::string_view what) {
    if (const auto symbol = writer.write(formulas.both(wider, root))) return *symbol;
    unenforced.report({}, fmt::format("the schema admits no {}", what));
    return writer.write(wider).value();
  }

  // The union of the objects' members, each with every value that it has in any of them.
  std::vector<ObjectShape::Member> loose_members(const Shapes& objects);

  Expressions& expressions;
  Unenforced unenforced;
  Formulas formulas;
  Strings strings;
  Solver solver;
  Writer writer;
  Term root;
};

// A grammar whose work budget is spent accepts no more rules, and other schemas may share it. So a
// schema that must not be refused is first tried in a scratch grammar, on a quarter of a budget.
Effort SchemaRules::Parts::affordable_effort(const nlohmann::ordered_json& json,
                                             SchemaOptions options, WorkBudget& budget) {
  if (!options.relaxes) return Effort::full;
  for (const Effort effort : {Effort::full, Effort::no_patterns_or_multiples}) {
    const int64_t steps = trial_steps(budget);
    if (steps <= 0) break;
    Grammar trial;
    if (options.raw_strings) options.raw_strings->quote = trial.text("\"");
    trial.budget() = budget.start_trial(steps);
    bool fits = true;
    try {
      Parts(trial, json, options, effort).write(Term::anything, "value");
    } catch (const Refusal&) {
      fits = false;
    }
    budget.end_trial(trial.budget(), steps);
    if (fits) return effort;
  }
  return Effort::none;
}

std::vector<ObjectShape::Member> SchemaRules::Parts::loose_members(const Shapes& objects) {
  struct Uses {
    std::vector<Term> values;
    size_t required = 0;
  };
  std::vector<ObjectShape::Member> members;
  std::unordered_map<std::string_view, Uses> uses;
  for (const Shape& shape : objects) {
    for (const auto& member : std::get<ObjectShape>(shape).members) {
      Uses& use = uses[member.name];
      if (use.values.empty()) members.push_back(member);
      if (std::ranges::find(use.values, member.value) == use.values.end()) {
        use.values.push_back(member.value);
      }
      use.required += member.is_required ? 1 : 0;
    }
  }
  for (auto& member : members) {
    Uses& use = uses[member.name];
    member.is_required = use.required == objects.size();
    if (use.values.size() > 1) member.value = formulas.add({Formula::Kind::any, use.values});
  }
  std::stable_partition(members.begin(), members.end(),
                        [](const auto& member) { return member.is_declared; });
  return members;
}

SchemaRules::SchemaRules(Grammar& grammar, const nlohmann::ordered_json& schema,
                         SchemaOptions options) {
  const bool has_full_trial = trial_steps(grammar.budget()) == kTrialSteps;
  const Effort effort = Parts::affordable_effort(schema, options, grammar.budget());
  parts_ = std::make_unique<Parts>(grammar, schema, std::move(options), effort);
  if (effort == Effort::none)
    parts_->unenforced.report({}, has_full_trial ? kTooMuchWork : kTooMuchInAll);
}

SchemaRules::~SchemaRules() = default;

Symbol SchemaRules::value() { return parts_->write(Term::anything, "value"); }

Symbol SchemaRules::object() { return parts_->write(parts_->formulas.any_object(), "object"); }

std::vector<SchemaRules::Property> SchemaRules::properties() {
  Parts& parts = *parts_;
  const Shapes& objects =
      parts.solver.shapes(parts.formulas.both(parts.formulas.any_object(), parts.root));
  if (objects.empty()) parts.unenforced.report({}, "the schema admits no object");

  std::vector<Property> properties;
  int required = 0;
  for (auto member : parts.loose_members(objects)) {
    const auto describe = [&](Term value) {
      return Property{std::string(member.name), member.is_required,
                      parts.writer.strings(value, Spelling::plain),
                      parts.writer.write(parts.formulas.both(!parts.formulas.any_string(), value))};
    };
    Property property = describe(member.value);
    if (!property.others && parts.expressions.is_empty(property.strings)) {
      if (!member.is_required) continue;
      parts.unenforced.report({},
                              fmt::format("the property {} admits no value", quote(member.name)));
      property = describe(Term::anything);
    }
    required += member.is_required ? 1 : 0;
    properties.push_back(std::move(property));
  }

  const std::string_view remedy = "this model writes each argument by itself";
  if (objects.size() > 1) {
    parts.unenforced.report(
        {}, fmt::format("anyOf, oneOf, not, if or a dependency ties properties together, and {}",
                        remedy));
  } else if (objects.size() == 1) {
    const auto& object = std::get<ObjectShape>(objects[0]);
    if (!object.witnesses.empty() || !object.size.has(required) ||
        !object.size.has(int64_t(properties.size()))) {
      parts.unenforced.report(object.witnesses.empty() ? object.place : object.witnesses[0].place,
                              fmt::format("it ties properties together, and {}", remedy));
    }
  }
  return properties;
}

const std::vector<std::string>& SchemaRules::relaxed() const { return parts_->unenforced.lines(); }

}  // namespace puna
