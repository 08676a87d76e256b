#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <string>
#include <unordered_map>

namespace puna::schema {

using Node = nlohmann::ordered_json;

// Null if the node is no object, or lacks the key.
const Node* find_key(const Node& node, std::string_view key);

// Finds what a $ref points to, within one document.
class References {
 public:
  explicit References(const Node& root);

  // Throws if it is not there.
  const Node& resolve(const Node& schema, const std::string& reference);
  // 3 to 7 if $schema names such a draft, and otherwise more.
  int draft() const { return draft_; }

 private:
  void index(const Node& node, const std::string* base, int depth);
  const Node* follow(const Node* node, std::string_view pointer);

  const Node& root_;
  int draft_ = 2020;
  std::map<std::string, const Node*> named_;                   // by $id and $anchor
  std::unordered_map<const Node*, const std::string*> bases_;  // of the schemas with a $ref
  std::unordered_map<const Node*, std::unordered_map<std::string_view, const Node*>> keys_;
};

}  // namespace puna::schema
