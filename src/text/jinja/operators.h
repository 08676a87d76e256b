#pragma once

// What Python and Jinja's sandbox do for operators, subscripts and iteration.

#include "text/jinja/value.h"

namespace puna::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value apply(Operator op, const Value& left, const Value& right);
Value negate(const Value& number);
int64_t truncate(long double number);
bool less(const Value& left, const Value& right);
// The indices of `keys`, in the order of a stable sort.
Vector<size_t> sorted_order(const Vector<Value>& keys, bool descending);

size_t length(const Value& value);
bool is_iterable(const Value& value);
// What a loop over `value` would see, as a value that has items. Uses up a generator.
Value iterate(const Value& value);
Vector<Value> to_vector(const Value& iterable);

Value get_attribute(const Value& value, const Value& name);  // value.name
Value get_item(const Value& value, const Value& key);        // value[key]
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace puna::jinja
