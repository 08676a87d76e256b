#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// What a reply's text must match.
struct Constraint {
  enum class Kind { grammar, regex, choices, schema };

  Kind kind;
  std::string source;  // choices and a schema are JSON
  // If there are any, the text is free until one of them, which is then the start of the match.
  std::vector<std::string> triggers = {};
};

// A model that may invent properties does. So where an object lists its own and says nothing of
// others, this rules them out. It never makes a schema admit more.
void close_objects(nlohmann::ordered_json& schema);

// Throws, with the cause, if it is malformed or cannot be enforced exactly.
Symbol add_constraint(Grammar& grammar, const Constraint& constraint, const Tokenizer& tokenizer);

}  // namespace puna
