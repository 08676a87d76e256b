#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Structured output: a GBNF grammar, regex, list of choices or JSON schema that a reply must match.
struct Constraint {
  enum class Kind { grammar, regex, choices, schema };

  Kind kind;
  std::string source;  // choices and a schema are JSON
  // Makes the grammar lazy: text is free until a trigger appears, and the match starts there.
  std::vector<std::string> triggers = {};
};

// Adds `additionalProperties: false` to objects that list their properties and say nothing of
// others, since models invent properties if allowed. It never makes a schema admit more.
void close_objects(nlohmann::ordered_json& schema);

// Compiles `constraint` into `grammar`. Throws if it is malformed or cannot be enforced exactly.
Symbol add_constraint(Grammar& grammar, const Constraint& constraint, const Tokenizer& tokenizer);

}  // namespace puna
