#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace puna {

// Gemma's syntax for values: keys have no quotes, a string is raw text between two `quote`s, and
// there is no white space.
struct RawStrings {
  Symbol quote;
  std::string quote_text;  // which a string cannot hold
};

struct SchemaOptions {
  // A keyword that cannot be enforced is left out and listed in `relaxed()`, instead of refused.
  bool relaxes = false;
  // The properties of a small object may come in any order, and not only in that of the schema.
  bool any_order = false;
  std::optional<RawStrings> raw_strings = {};
};

// Adds to a grammar the values that a JSON schema admits. It never admits one that is not valid.
// A schema that is malformed, or that it cannot enforce, throws an Error with the keyword and its
// place. Both arguments must outlive it.
class SchemaRules {
 public:
  SchemaRules(Grammar& grammar, const nlohmann::ordered_json& schema, SchemaOptions options = {});
  ~SchemaRules();

  // The rule for a valid value, with no white space around it. A schema that admits no value is
  // refused, or relaxed.
  Symbol value();
  // Like `value`, but only objects.
  Symbol object();

  // For formats that write a tool's arguments one by one, each string as it is.
  struct Property {
    std::string name;
    bool is_required = false;
    Expr strings = Expr::nothing;  // its string values, as UTF-8 with no quotes or escapes
    std::optional<Symbol> others;  // its other values, if it admits any, as JSON
  };
  // The top-level properties. Any subset with the required ones is a valid object: a keyword that
  // would make that untrue, such as a top-level anyOf, is refused or relaxed.
  std::vector<Property> properties();

  // A line for each keyword that was left out, with its place.
  const std::vector<std::string>& relaxed() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace puna
