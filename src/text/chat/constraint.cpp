#include "text/chat/constraint.h"

#include "base/error.h"
#include "base/json.h"
#include "text/grammar/parsers/gbnf.h"
#include "text/grammar/parsers/regex.h"
#include "text/schema/schema.h"

namespace puna {
namespace {

Symbol add_choices(Grammar& grammar, const Json& list) {
  const auto is_text = [](const Json& item) { return item.is_string(); };
  if (!list.is_array() || list.empty() || !std::all_of(list.begin(), list.end(), is_text)) {
    fail("the choices must be a list of one or more strings");
  }
  std::vector<Expr> options;
  for (const Json& choice : list)
    options.push_back(grammar.expressions.bytes(choice.get<std::string>()));
  return grammar.text(grammar.expressions.either(options));
}

bool has_any(const OrderedJson& schema, std::initializer_list<const char*> keys) {
  return std::ranges::any_of(keys, [&](const char* key) { return schema.contains(key); });
}

// Whether the schema has a keyword under which tightening a subschema may loosen the whole, or
// leave it unsatisfiable.
bool has_logic(const OrderedJson& json) {
  if (!json.is_structured()) return false;
  return has_any(json, {"allOf", "oneOf", "not", "if", "maxContains"}) ||
         std::any_of(json.begin(), json.end(), has_logic);
}

void close_one(OrderedJson& schema) {
  if (!schema.contains("properties") ||
      has_any(schema, {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref",
                       "allOf", "anyOf", "oneOf", "if", "minProperties"})) {
    return;
  }
  for (const OrderedJson& name : schema.value("required", OrderedJson::array())) {
    if (!name.is_string() || !schema["properties"].contains(name.get<std::string>())) return;
  }
  schema["additionalProperties"] = false;
}

void close_all(OrderedJson& schema) {
  if (!schema.is_object()) return;
  for (auto& [key, value] : schema.get_ref<OrderedJson::object_t&>()) {
    if (key == "items" || key == "additionalProperties") close_all(value);
    const bool holds_schemas = key == "properties" || key == "$defs" || key == "definitions" ||
                               key == "prefixItems" ||
                               (key == "anyOf" && !schema.contains("properties"));
    if (holds_schemas && value.is_structured())
      std::for_each(value.begin(), value.end(), close_all);
  }
  close_one(schema);
}

Symbol add_source(Grammar& grammar, const Constraint& constraint, const Tokenizer& tokenizer) {
  using Kind = Constraint::Kind;
  const std::string& source = constraint.source;
  if (constraint.kind == Kind::choices)
    return add_choices(grammar, parse_json(source, "the list of choices"));
  if (constraint.kind == Kind::grammar) {
    return with_context("the grammar", [&] { return add_gbnf(grammar, source, tokenizer); });
  }
  if (constraint.kind == Kind::regex) {
    return with_context("the regex",
                        [&] { return grammar.text(parse_regex(grammar.expressions, source)); });
  }
  const OrderedJson schema = parse_ordered_json(source, "the JSON schema");
  return with_context("the JSON schema", [&] { return SchemaRules(grammar, schema).value(); });
}

}  // namespace

void close_objects(OrderedJson& schema) {
  if (!has_logic(schema)) {
    close_all(schema);
  } else if (to_text(schema).find(R"("$ref":"#")") == std::string::npos) {
    close_one(schema);
  }
}

Symbol add_constraint(Grammar& grammar, const Constraint& constraint, const Tokenizer& tokenizer) {
  const Symbol match = add_source(grammar, constraint, tokenizer);
  if (constraint.triggers.empty()) return match;
  if (std::ranges::count(constraint.triggers, "") > 0) fail("a grammar's trigger is empty");
  return grammar.sequence({grammar.text(grammar.expressions.lacking(constraint.triggers)),
                           grammar.repeat(match, 0, 1)});
}

}  // namespace puna
