#pragma once

#include <algorithm>
#include <cmath>

#include "base/decimal.h"
#include "base/error.h"
#include "base/json.h"

// Typed access to the values of schema keywords. Each `as_` function throws for another type.
namespace puna::schema {

using Node = OrderedJson;

// Null if the node is no object, or lacks the key.
inline const Node* find_key(const Node& node, std::string_view key) {
  if (!node.is_object()) return nullptr;
  for (const auto& [name, value] : node.get_ref<const Node::object_t&>()) {
    if (name == key) return &value;
  }
  return nullptr;
}

inline const Node::object_t& as_object(const Node& node) {
  if (!node.is_object()) fail("it must be an object");
  return node.get_ref<const Node::object_t&>();
}

inline const Node::array_t& as_array(const Node& node) {
  if (!node.is_array()) fail("it must be an array");
  return node.get_ref<const Node::array_t&>();
}

inline const std::string& as_text(const Node& node) {
  if (!node.is_string()) fail("a string is needed, not a JSON {}", json_type_name(node));
  return node.get_ref<const std::string&>();
}

inline bool is_number(const Node& node) { return to_double(node).has_value(); }

inline Decimal as_number(const Node& node) {
  constexpr int kMostDigits = 400;  // on either side of the point: enough for any double
  if (!std::isfinite(to_double(node).value_or(NAN))) fail("it must be a number");
  Decimal number = Decimal::parse(to_text(node));
  if (int(number.digits.size()) - number.exponent - 1 > kMostDigits) {
    fail("a number may have up to {} digits after the point", kMostDigits);
  }
  return number;
}

// Capped at a billion: no reply is long enough to tell larger counts apart.
inline int as_count(const Node& node) {
  const Decimal count = as_number(node);
  if (count.is_negative || !count.is_whole()) fail("it must be a whole number, and not negative");
  return int(std::min(count.rounded(), 1e9));
}

inline bool is_true(const Node* node) {
  return node != nullptr && node->is_boolean() && bool(*node);
}

}  // namespace puna::schema
