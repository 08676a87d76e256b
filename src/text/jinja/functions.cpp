// The global functions and the tests.

#include <ctime>
#include <unordered_map>

#include "base/error.h"
#include "base/os/system.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace puna::jinja {
namespace {

Value range(const Value&, Arguments& args) {
  constexpr size_t kLongest = 100'000;  // as in Jinja's sandbox
  int64_t next = 0;
  int64_t stop = args.take("stop").as_integer();
  if (const auto second = args.take_if_given("")) next = std::exchange(stop, second->as_integer());
  const int64_t step = args.take("", Value::integer(1)).as_integer();
  if (step == 0) fail("the step of a range cannot be zero");
  Vector<Value> items;
  while (step > 0 ? next < stop : next > stop) {
    if (items.size() == kLongest) fail("a range is longer than the limit of {} items", kLongest);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::sequence(std::move(items), Type::range);
}

template <Type kType>
Value make_mapping(const Value&, Arguments& args) {
  Value result(kType, make_charged<Dict>());
  if (const auto given = args.take_if_given("")) {
    given->require_defined();
    for (const Value& entry :
         given->is(Type::dict) ? dict_view(*given, Type::dict_items) : iterate(*given)) {
      const Value pair = iterate(entry);
      if (pair.size() != 2) fail("expected pairs of a key and a value");
      result.as_dict().set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : std::exchange(args.named, {})) result.as_dict().set(name, value);
  return result;
}

Value raise_exception(const Value&, Arguments& args) {
  fail("the template refuses: {}", quote(to_text(args.take("message")).view()));
}

Value strftime_now(const Value&, Arguments& args) {
  constexpr size_t kLongest = 1024;
  const Text pattern = args.take("format").as_text();
  Budget::spend(kLongest + pattern.size());
  const std::tm local = local_time(std::time(nullptr));
  // The extra byte tells an empty result from one that does not fit.
  const std::string padded = fmt::format(" {}", pattern.view());
  std::string date(kLongest, 0);
  date.resize(std::strftime(date.data(), date.size(), padded.c_str(), &local));
  if (date.empty()) fail("a date is longer than the limit of {} bytes", kLongest);
  const auto spans = pattern.request_spans();
  return Text(date, spans.empty() ? kTemplate : spans[0].origin).from(1);
}

const std::unordered_map<std::string_view, Builtin> kFunctions = {
    {"dict", make_mapping<Type::dict>},   {"namespace", make_mapping<Type::space>},
    {"raise_exception", raise_exception}, {"range", range},
    {"strftime_now", strftime_now},
};

using Test = bool (*)(const Value&, Arguments&);

template <Type kType>
bool has_type(const Value& value, Arguments&) {
  return value.is(kType);
}

template <bool kWanted>
bool is_constant(const Value& value, Arguments&) {
  return value.is_same(Value::boolean(kWanted));
}

template <Operator kOperator>
bool compares(const Value& value, Arguments& args) {
  return apply(kOperator, value, args.take(kOperator == Operator::in ? "seq" : "other")).truthy();
}

bool leaves(const Value& value, const Value& divisor, int64_t remainder) {
  return equal(apply(Operator::modulo, value, divisor), Value::integer(remainder));
}

bool is_callable(const Value& value, Arguments&) {
  return value.is(Type::function) || value.is(Type::loop) || value.is(Type::undefined);
}

bool is_sequence(const Value& value, Arguments&) {
  return value.is_indexed() || (is_iterable(value) && !value.has_items());
}

const std::unordered_map<std::string_view, Test> kTests = {
    {"boolean", has_type<Type::boolean>},
    {"callable", is_callable},
    {"defined", [](auto& value, auto&) { return !value.is(Type::undefined); }},
    {"divisibleby", [](auto& value, auto& args) { return leaves(value, args.take("num"), 0); }},
    {"escaped", [](auto& value, auto&) { return value.is_markup(); }},
    {"even", [](auto& value, auto&) { return leaves(value, Value::integer(2), 0); }},
    {"false", is_constant<false>},
    {"float", has_type<Type::real>},
    {"in", compares<Operator::in>},
    {"integer", has_type<Type::integer>},
    {"iterable", [](auto& value, auto&) { return is_iterable(value); }},
    {"lower", [](auto& value, auto&) { return has_only_case(to_text(value).view(), false); }},
    {"mapping", has_type<Type::dict>},
    {"none", has_type<Type::none>},
    {"number", [](auto& value, auto&) { return value.is_number(); }},
    {"odd", [](auto& value, auto&) { return leaves(value, Value::integer(2), 1); }},
    {"sameas", [](auto& value, auto& args) { return value.is_same(args.take("other")); }},
    {"sequence", is_sequence},
    {"string", has_type<Type::string>},
    {"true", is_constant<true>},
    {"undefined", has_type<Type::undefined>},
    {"upper", [](auto& value, auto&) { return has_only_case(to_text(value).view(), true); }},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::not_equal>},
    {"ne", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"le", compares<Operator::less_equal>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"ge", compares<Operator::greater_equal>},
};

}  // namespace

std::optional<Value> find_function(std::string_view name) {
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end()) return std::nullopt;
  return bind(found->first, found->second);
}

bool apply_test(std::string_view name, const Value& value, Arguments& arguments) {
  const auto found = kTests.find(name);
  if (found == kTests.end()) fail("the test {} is not supported", quote(name));
  const bool passed = found->second(value, arguments);
  arguments.finish(name);
  return passed;
}

}  // namespace puna::jinja
