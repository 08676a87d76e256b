#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

[[noreturn]] void overflow() { fail("integers past 64 bits are not supported"); }

[[noreturn]] void mismatch(std::string_view verb, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("cannot {} {} and {}", verb, left.type_name(), right.type_name());
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Operator::add:
      if (__builtin_add_overflow(a, b, &result)) overflow();
      return result;
    case Operator::subtract:
      if (__builtin_sub_overflow(a, b, &result)) overflow();
      return result;
    case Operator::multiply:
      if (__builtin_mul_overflow(a, b, &result)) overflow();
      return result;
    case Operator::power:
      if (b == 0) return 1;
      Budget::spend();
      result = integer_arithmetic(op, a, b / 2);
      result = integer_arithmetic(Operator::multiply, result, result);
      return b % 2 ? integer_arithmetic(Operator::multiply, result, a) : result;
    default:
      if (b == -1) return op == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, a);
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return op == Operator::modulo ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
  }
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::add: return a + b;
    case Operator::subtract: return a - b;
    case Operator::multiply: return a * b;
    case Operator::divide: return a / b;
    case Operator::power:
      if (const double power = std::pow(a, b); std::isfinite(power)) return power;
      fail("this power is not a finite real number");
    default:
      Budget::spend(50);
      double remainder = std::fmod(a, b);
      if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
      return op == Operator::modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
  }
}

Value repeated(const Value& value, int64_t times) {
  if (value.is(Type::string)) return repeat(value.as_text(), times);
  Value result = Value::sequence({}, value.type());
  for (; times > 0 && value.size() > 0; --times) result = result.followed_by(value);
  return result;
}

Value add_strings(const Value& left, const Value& right) {
  if (!left.is_markup() && !right.is_markup()) return left.as_text().append(right.as_text());
  const auto escaped = [](const Value& side) {
    return side.is_markup() ? side.as_text() : escape_html(side.as_text());
  };
  const Text tail = escaped(right);
  return Value::markup(escaped(left).append(tail));
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) {
    const bool divides = op >= Operator::divide && op <= Operator::modulo;
    if (divides && !right.truthy()) fail("division by zero");
    if (left.is_integral() && right.is_integral() && op != Operator::divide &&
        (op != Operator::power || right.as_integer() >= 0)) {
      return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
    }
    return Value::real(real_arithmetic(op, double(left.as_number()), double(right.as_number())));
  }
  const auto is_series = [](const Value& value) {
    return value.is(Type::string) || value.is(Type::list) || value.is(Type::tuple);
  };
  if (op == Operator::add && is_series(left) && left.type() == right.type()) {
    return left.is(Type::string) ? add_strings(left, right) : left.followed_by(right);
  }
  if (op == Operator::multiply) {
    if (is_series(left) && right.is_integral()) return repeated(left, right.as_integer());
    if (is_series(right) && left.is_integral()) return repeated(right, left.as_integer());
  }
  if (op == Operator::modulo && left.is(Type::string)) return percent_format(left.as_text(), right);
  constexpr std::array kVerbs = {"add",    "subtract", "multiply",    "divide",
                                 "divide", "divide",   "exponentiate"};
  mismatch(kVerbs[size_t(op)], left, right);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Type::string)) return find(container.view(), item.view()) != kNotFound;
  if (container.is(Type::dict)) return container.as_dict().find(item) != nullptr;
  for (const Value& candidate : iterate(container)) {
    if (equal(candidate, item)) return true;
  }
  return false;
}

std::optional<Value> find_attribute(const Value& value, const Value& name) {
  if (value.is(Type::space)) {
    const Value* found = value.as_dict().find(name);
    return found ? std::optional(*found) : std::nullopt;
  }
  if (value.is(Type::loop) || value.is(Type::function)) {
    return value.object().attribute(name.view());
  }
  return find_method(value, name.view());
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is(Type::dict)) {
    const Value* found =
        key.is(Type::list) || key.is(Type::dict) ? nullptr : value.as_dict().find(key);
    return found ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integral()) return std::nullopt;
  const int64_t index = key.as_integer();
  if (value.is(Type::string)) {
    const Text text = value.as_text();
    const size_t at = offset_of(text, index);
    if (at < text.size()) return text.slice(at, at + character_at(text.view(), at).size);
  } else if (value.is_indexed()) {
    const auto size = int64_t(value.size());
    if (index >= -size && index < size) return value[size_t(index < 0 ? size + index : index)];
  }
  return std::nullopt;
}

Text substring(const Text& text, const Value& start, const Value& stop) {
  const auto offset = [&](int64_t index) {
    const size_t at = offset_of(text, index);
    return at != kNotFound ? at : index < 0 ? 0 : text.size();
  };
  const size_t begin = start.is(Type::none) ? 0 : offset(start.as_integer());
  const size_t end = stop.is(Type::none) ? text.size() : offset(stop.as_integer());
  return text.slice(begin, std::max(begin, end));
}

}  // namespace

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate: {
      const Text tail = to_text(right);
      return to_text(left).append(tail);
    }
    case Operator::equal: return Value::boolean(equal(left, right));
    case Operator::not_equal: return Value::boolean(!equal(left, right));
    case Operator::less: return Value::boolean(less(left, right));
    case Operator::less_equal: return Value::boolean(less(left, right) || equal(left, right));
    case Operator::greater: return Value::boolean(less(right, left));
    case Operator::greater_equal: return Value::boolean(less(right, left) || equal(left, right));
    case Operator::in: return Value::boolean(contains(right, left));
    case Operator::not_in: return Value::boolean(!contains(right, left));
    default: return arithmetic(op, left, right);
  }
}

Value negate(const Value& number) {
  if (!number.is_integral()) return Value::real(-double(number.as_number()));
  return Value::integer(integer_arithmetic(Operator::subtract, 0, number.as_integer()));
}

int64_t truncate(long double number) {
  if (!(number >= -0x1p63L && number < 0x1p63L)) overflow();
  return int64_t(number);
}

bool less(const Value& left, const Value& right) {
  const Budget::Level level;
  if (left.is_number() && right.is_number()) return left.as_number() < right.as_number();
  if (left.is(Type::string) && right.is(Type::string)) {
    Budget::spend_on_bytes(std::min(left.size(), right.size()));
    return left.view() < right.view();
  }
  if (left.type() != right.type() || !(left.is(Type::list) || left.is(Type::tuple))) {
    mismatch("compare", left, right);
  }
  for (size_t i = 0; i < left.size() && i < right.size(); ++i) {
    if (!equal(left[i], right[i])) return less(left[i], right[i]);
  }
  return left.size() < right.size();
}

Vector<size_t> sorted_order(const Vector<Value>& keys, bool descending) {
  Vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  // A merge sort stays in bounds even when NaN makes the order inconsistent.
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]);
  });
  return order;
}

size_t length(const Value& value) {
  if (value.is(Type::undefined)) return 0;
  if (value.is(Type::string)) return count_characters(value.as_text());
  if (value.is(Type::dict)) return value.as_dict().size();
  if (!value.has_items() || value.is(Type::generator)) value.refuse("a value with a length");
  return value.size();
}

bool is_iterable(const Value& value) {
  return value.has_items() || value.is(Type::string) || value.is(Type::dict) ||
         value.is(Type::undefined);
}

Value iterate(const Value& value) {
  if (value.is(Type::generator)) {
    return value.slice(std::exchange(value.object().consumed, value.size()), value.size());
  }
  if (value.has_items()) return value;
  if (value.is(Type::string)) return Value::sequence(characters(value.as_text()));
  if (value.is(Type::dict)) return dict_view(value, Type::dict_keys);
  if (!value.is(Type::undefined)) value.refuse("an iterable value");
  return Value::sequence({});
}

Vector<Value> to_vector(const Value& iterable) {
  const Value items = iterate(iterable);
  Vector<Value> copy;
  copy.reserve(items.size());
  for (const Value& item : items) copy.push_back(item);
  return copy;
}

Value get_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (auto found = find_attribute(value, name)) return *std::move(found);
  if (auto found = find_item(value, name)) return *std::move(found);
  return Value::undefined(name.as_text(), value.type());
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (auto found = find_item(value, key)) return *std::move(found);
  if (!key.is(Type::string)) return Value::undefined({}, value.type());
  if (auto found = find_attribute(value, key)) return *std::move(found);
  return Value::undefined(key.as_text(), value.type());
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const bool is_string = value.is(Type::string);
  if (!is_string && !value.is_indexed()) value.refuse("a string or a list to slice");
  const int64_t stride =
      step.is(Type::none) ? 1 : std::clamp<int64_t>(step.as_integer(), INT32_MIN, INT32_MAX);
  if (stride == 0) fail("the step of a slice cannot be zero");
  if (is_string && stride == 1) return substring(value.as_text(), start, stop);

  const Value items = iterate(value);
  const auto size = int64_t(items.size());
  const int64_t lowest = stride < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool at_low_end) {
    if (given.is(Type::none)) return at_low_end ? lowest : lowest + size;
    const int64_t index = given.as_integer();
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const int64_t first = bound(start, stride > 0);
  const int64_t end = bound(stop, stride < 0);
  if (stride == 1) return items.slice(size_t(first), size_t(std::max(first, end)));
  Vector<Value> picked;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) {
    picked.push_back(items[size_t(i)]);
  }
  if (!is_string) return Value::sequence(std::move(picked), value.type());
  Text text;
  for (const Value& character : picked) text.append(character.as_text());
  return text;
}

}  // namespace puna::jinja
