#include "text/schema/coverage.h"

namespace puna::schema {

Covered covered_by(const Node& schema, Part part, Covered more) {
  if (part == Part::items) {
    const Node* prefix = find_key(schema, "prefixItems");
    if (prefix != nullptr) more.items = std::max(more.items, as_array(*prefix).size());
    return more;
  }
  if (const Node* declared = find_key(schema, "properties")) {
    for (const auto& member : as_object(*declared)) more.names.push_back(member.first);
  }
  if (const Node* patterns = find_key(schema, "patternProperties")) {
    for (const auto& member : as_object(*patterns)) more.patterns.push_back(&member.first);
  }
  return more;
}

Covered evaluated_by(const Node& schema, Part part, References& references) {
  constexpr size_t kMaxSubschemas = 256;
  constexpr size_t kMaxNames = 4096;
  const bool of_keys = part == Part::keys;
  Covered seen;
  std::vector<std::pair<const Node*, bool>> open{{&schema, true}};  // and whether it always applies
  for (size_t i = 0; i < open.size(); ++i) {
    if (open.size() > kMaxSubschemas || seen.names.size() + seen.patterns.size() > kMaxNames) {
      fail("too much stands beside it");
    }
    const auto [node, is_sure] = open[i];
    if (!node->is_object()) continue;
    for (const auto& [key, value] : as_object(*node)) {
      if (key == "$ref") open.emplace_back(&references.target(*node), is_sure);
      if (key == "if" || key == "then" || key == "else") open.emplace_back(&value, false);
      if (key == "allOf" || key == "anyOf" || key == "oneOf" || key.starts_with("dependen")) {
        for (const Node& child : value) open.emplace_back(&child, is_sure && key == "allOf");
      }
      const bool is_rest =
          key == (of_keys ? "additionalProperties" : "items") ||
          (i > 0 && key == (of_keys ? "unevaluatedProperties" : "unevaluatedItems"));
      const bool is_some = of_keys ? key == "properties" || key == "patternProperties"
                                   : key == "prefixItems" || key == "contains";
      if (!is_rest && !is_some) continue;
      if (!is_sure || key == "contains" || (is_rest && value.is_array())) {
        fail("what is evaluated depends on the value, which is not supported");
      }
      seen.is_all |= is_rest;
    }
    seen = covered_by(*node, part, std::move(seen));
  }
  return seen;
}

}  // namespace puna::schema
