#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/schema/nodes.h"

namespace puna::schema {

// Finds what a $ref points to, within one document.
class References {
 public:
  explicit References(const Node& root);

  // What the schema's $ref points to. Throws if that is not there.
  const Node& target(const Node& schema);
  // The JSON Schema draft: 3 to 7 if $schema names one of those, and otherwise 2020.
  int draft() const { return draft_; }

 private:
  struct Visit {
    const Node* node;
    const std::string* base;
    int depth;
  };

  void index(const Node& node, const std::string* base, int depth);
  const Node* follow(const Node* node, std::string_view pointer);

  const Node& root_;
  int draft_ = 2020;
  std::vector<Visit> strays_;                                  // under unknown keywords
  std::map<std::string, const Node*> named_;                   // by $id and $anchor
  std::unordered_map<const Node*, const std::string*> bases_;  // of the schemas with a $ref
  std::unordered_map<const Node*, std::unordered_map<std::string_view, const Node*>> keys_;
};

}  // namespace puna::schema
