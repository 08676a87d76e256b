#pragma once

#include <algorithm>
#include <cmath>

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
  if (!node.is_string()) fail("a string is needed, not a JSON {}", node.type_name());
  return node.get_ref<const std::string&>();
}

inline long double as_number(const Node& node) {
  if (node.is_number_unsigned()) return node.get<uint64_t>();
  if (node.is_number_integer()) return node.get<int64_t>();
  if (!node.is_number() || !std::isfinite(node.get<double>())) fail("it must be a number");
  return node.get<double>();
}

// Capped at a billion: no reply is long enough to tell larger counts apart.
inline int as_count(const Node& node) {
  const long double count = as_number(node);
  if (count < 0 || count != std::floor(count)) fail("it must be a whole number, and not negative");
  return int(std::min(count, 1e9L));
}

inline bool is_true(const Node* node) {
  return node != nullptr && node->is_boolean() && bool(*node);
}

}  // namespace puna::schema
