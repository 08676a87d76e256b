#include "schema/reader.h"

#include <unordered_set>

#include "base/json.h"
#include "schema/formats.h"
#include "schema/numbers.h"
#include "schema/references.h"

namespace puna::schema {
namespace {

using Kind = Formula::Kind;

constexpr size_t kMaxFormulas = 400'000;
constexpr size_t kMaxPrefix = 256;
constexpr size_t kMaxPlace = 200;

const Node::object_t& as_object(const Node& node) {
  if (!node.is_object()) fail("it must be an object");
  return node.get_ref<const Node::object_t&>();
}

const Node::array_t& as_array(const Node& node) {
  if (!node.is_array()) fail("it must be an array");
  return node.get_ref<const Node::array_t&>();
}

const std::string& as_text(const Node& node) {
  if (!node.is_string()) fail("a string is needed, not a JSON {}", node.type_name());
  return node.get_ref<const std::string&>();
}

long double as_number(const Node& node) {
  if (node.is_number_unsigned()) return node.get<uint64_t>();
  if (node.is_number_integer()) return node.get<int64_t>();
  if (!node.is_number() || !std::isfinite(node.get<double>())) fail("it must be a number");
  return node.get<double>();
}

// No reply is long enough to tell larger counts apart.
int as_count(const Node& node) {
  const long double count = as_number(node);
  if (count < 0 || count != std::floor(count)) fail("it must be a whole number, and not negative");
  return int(std::min(count, 1e9L));
}

bool is_true(const Node* node) { return node != nullptr && node->is_boolean() && bool(*node); }

// The keys and items that a schema's own keywords apply to.
struct Covered {
  Names names;
  std::vector<Term> patterns;
  size_t items = 0;
  bool all_keys = false;
  bool all_items = false;
};

class Reader {
 public:
  Reader(const Node& root, Formulas& formulas, Strings& strings, Gaps& gaps)
      : references_(root), formulas_(formulas), strings_(strings), gaps_(gaps) {}

  // Subschemas wait in a queue, so neither nesting nor references use the stack.
  Term read(const Node& root) {
    const Term term = schema(root, "#");
    for (; !waiting_.empty(); waiting_.pop_front()) {
      node_ = waiting_.front();
      Formula& formula = formulas_[terms_.at(node_)];
      parent_ = place_ = formula.place;
      if (!node_->is_object() || formulas_.size() > kMaxFormulas) {
        gaps_.report(place_, node_->is_object() ? "the schema is too large"
                                                : "a schema must be an object or a boolean");
        formula.kind = Kind::left_out;
        continue;
      }
      const bool is_only_reference = references_.draft() <= 7 && beside("$ref") != nullptr;
      for (const auto& [key, value] : as_object(*node_)) {
        if (is_only_reference && key != "$ref") continue;
        const Term part = guarded_keyword(key, value);
        if (part != Term::anything) formula.parts.push_back(part);
      }
      // The type comes first, as it leaves the other keywords less to do.
      std::stable_partition(formula.parts.begin(), formula.parts.end(),
                            [&](Term part) { return part == type_; });
    }
    return term;
  }

 private:
  Term guarded_keyword(const std::string& key, const Node& value) {
    place_ = below(parent_, key);
    try {
      return keyword(key, value);
    } catch (const Error& error) {
      gaps_.report(place_, error.what());
      return add(Kind::left_out, {});
    }
  }

  Term keyword(std::string_view key, const Node& value) {
    if (key == "type") return type_ = types(value);
    if (key == "const") return constant(value, 0);
    if (key == "enum") return choices(value);
    if (key == "$ref") return schema(target(*node_), below("", as_text(value)));
    if (key == "allOf") return add(Kind::all, schemas(value));
    if (key == "anyOf") return add(Kind::any, schemas(value));
    if (key == "oneOf") return add(Kind::one, schemas(value));
    if (key == "not") return !schema(value, place_);
    if (key == "if") return condition(schema(value, place_), sibling("then"), sibling("else"));
    if (key == "$dynamicRef" || key == "$recursiveRef" ||
        (references_.draft() == 3 && (key == "extends" || key == "disallow"))) {
      fail("this keyword is not supported");
    }
    for (const auto group :
         {&Reader::scalar_keyword, &Reader::array_keyword, &Reader::object_keyword}) {
      if (const Term term = (this->*group)(key, value); term != Term::anything) return term;
    }
    return Term::anything;
  }

  Term scalar_keyword(std::string_view key, const Node& value) {
    // Draft 4 has the exclusive keywords as flags on the others.
    const auto bound = [&](const char* flag) {
      return Bound{as_number(value), is_true(beside(flag))};
    };
    if (key == "minimum") return limit(NumberShape{.low = bound("exclusiveMinimum")});
    if (key == "maximum") return limit(NumberShape{.high = bound("exclusiveMaximum")});
    if (key == "exclusiveMinimum" && !value.is_boolean()) {
      return limit(NumberShape{.low = {as_number(value), true}});
    }
    if (key == "exclusiveMaximum" && !value.is_boolean()) {
      return limit(NumberShape{.high = {as_number(value), true}});
    }
    if (key == "multipleOf" || (key == "divisibleBy" && references_.draft() == 3)) {
      return limit(NumberShape{.steps = {step_of(as_number(value), place_)}});
    }
    if (key == "minLength") return limit(StringShape{{as_count(value)}});
    if (key == "maxLength") return limit(StringShape{{0, as_count(value)}});
    if (key == "pattern") return matching(strings_.pattern(as_text(value)));
    if (key == "format") return matching(find_format(as_text(value)));
    return Term::anything;
  }

  Term array_keyword(std::string_view key, const Node& value) {
    if (key == "minItems") return limit(ArrayShape{.size = {as_count(value)}});
    if (key == "maxItems") return limit(ArrayShape{.size = {0, as_count(value)}});
    if (key == "prefixItems" || (key == "items" && value.is_array())) return tuple(schemas(value));
    if (key == "items") return items_from(covered(*node_).items, value);
    if (key == "additionalItems") {
      const Node* items = beside("items");
      if (items != nullptr && items->is_array()) return items_from(items->size(), value);
    }
    if (key == "unevaluatedItems") {
      const Covered seen = evaluated(false);
      if (!seen.all_items) return items_from(seen.items, value);
    }
    if (key == "uniqueItems") {
      if (!value.is_boolean()) fail("it must be true or false");
      if (is_true(&value)) return limit(ArrayShape{.unique = place_});
    }
    if (key == "contains") {
      Count count{1};
      if (const Node* least = beside("minContains")) count.least = as_count(*least);
      if (const Node* most = beside("maxContains")) count.most = as_count(*most);
      return limit(ArrayShape{.tallies = {{schema(value, place_), count, 0, place_}}});
    }
    return Term::anything;
  }

  Term object_keyword(std::string_view key, const Node& value) {
    if (key == "properties") return properties(value);
    if (key == "required" && !value.is_boolean()) return limit(requiring(value));
    if (key == "additionalProperties") return other_keys(covered_keys(*node_, {}), value);
    if (key == "unevaluatedProperties") {
      const Covered seen = evaluated(true);
      if (!seen.all_keys) return other_keys(seen, value);
    }
    if (key == "patternProperties") {
      std::vector<Term> rules;
      for (const auto& [pattern, child] : as_object(value)) {
        const Term keys = matching(strings_.pattern(pattern));
        rules.push_back(rule(keys, schema(child, below(place_, pattern))));
      }
      return add(Kind::all, rules);
    }
    if (key == "propertyNames")
      return limit(ObjectShape{.keys = schema(value, place_), .place = place_});
    if (key == "minProperties")
      return limit(ObjectShape{.size = {as_count(value)}, .place = place_});
    if (key == "maxProperties")
      return limit(ObjectShape{.size = {0, as_count(value)}, .place = place_});
    if (key == "dependencies" || key == "dependentRequired" || key == "dependentSchemas") {
      return dependencies(value);
    }
    // OpenAPI requires the property that tells the alternatives apart.
    if (key == "discriminator" && (beside("oneOf") != nullptr || beside("anyOf") != nullptr)) {
      const Node* name = find_key(value, "propertyName");
      if (name != nullptr) return limit(requiring(*name));
    }
    return Term::anything;
  }

  Term types(const Node& value) {
    std::vector<Term> options;
    const auto add_type = [&](const std::string& name) {
      if (name == "null" || name == "boolean") {
        options.push_back(only(Constant{name == "null" ? "null" : "true"}));
        if (name == "boolean") options.push_back(only(Constant{"false"}));
      } else if (name == "integer") {
        options.push_back(only(NumberShape{.steps = {Step{}}, .is_digits_only = true}));
      } else if (name == "number" || name == "string") {
        options.push_back(name == "number" ? only(NumberShape{}) : only(StringShape{}));
      } else if (name == "array" || name == "object") {
        options.push_back(name == "array" ? only(ArrayShape{}) : only(ObjectShape{}));
      } else if (name == "any" && references_.draft() == 3) {
        options.push_back(Term::anything);
      } else {
        fail("{} is not a type", quote(name));
      }
    };
    if (!value.is_array()) add_type(as_text(value));
    for (size_t i = 0; value.is_array() && i < value.size(); ++i) add_type(as_text(value[i]));
    if (is_true(beside("nullable"))) add_type("null");
    return options.size() == 1 ? options[0] : add(Kind::any, options);
  }

  Term constant(const Node& value, int depth) {
    if (depth > kMaxJsonDepth || formulas_.size() > kMaxFormulas) fail("it is too large");
    if (value.is_null()) return only(Constant{"null"});
    if (value.is_boolean()) return only(Constant{is_true(&value) ? "true" : "false"});
    if (value.is_string()) return formulas_.one_of_names({as_text(value)});
    if (value.is_number()) {
      const Bound point{as_number(value)};
      return only(NumberShape{point, point, {}, value.is_number_integer()});
    }
    const int size = int(value.size());
    if (value.is_array()) {
      std::vector<Term> items;
      for (const Node& item : value) items.push_back(constant(item, depth + 1));
      return add(Kind::all, {only(ArrayShape{.size = {size, size}}), tuple(items)});
    }
    ObjectShape object{.size = {0, size}, .place = place_};
    for (const auto& [name, child] : as_object(value)) {
      object.members.push_back({name, constant(child, depth + 1), true, true});
    }
    return only(std::move(object));
  }

  Term choices(const Node& value) {
    Names texts;
    std::vector<Term> options;
    for (const Node& option : as_array(value)) {
      if (option.is_string()) {
        texts.push_back(as_text(option));
      } else {
        options.push_back(constant(option, 0));
      }
    }
    options.push_back(formulas_.one_of_names(std::move(texts)));
    return options.size() == 1 ? options[0] : add(Kind::any, options);
  }

  Term condition(Term test, Term then, Term otherwise) {
    if (then == Term::anything && otherwise == Term::anything) return Term::anything;
    return add(Kind::any, {add(Kind::all, {test, then}), add(Kind::all, {!test, otherwise})});
  }

  Term tuple(const std::vector<Term>& items) {
    if (items.size() > kMaxPrefix) fail("it has more than {} items", kMaxPrefix);
    std::vector<Term> parts;
    for (size_t i = 0; i < items.size(); ++i) {
      ArrayShape array{std::vector(i + 1, Term::anything)};
      array.prefix[i] = items[i];
      parts.push_back(limit(std::move(array)));
    }
    return add(Kind::all, parts);
  }

  Term items_from(size_t first, const Node& value) {
    if (first > kMaxPrefix) fail("it follows more than {} items", kMaxPrefix);
    return limit(ArrayShape{std::vector(first, Term::anything), schema(value, place_)});
  }

  Term properties(const Node& value) {
    ObjectShape object;
    for (const auto& [name, child] : as_object(value)) {
      // Draft 3 marks a property as required in its own schema.
      const bool is_required = is_true(find_key(child, "required"));
      object.members.push_back({name, schema(child, below(place_, name)), is_required, true});
    }
    return limit(std::move(object));
  }

  static ObjectShape requiring(const Node& names) {
    if (!names.is_string()) as_array(names);
    ObjectShape object;
    std::unordered_set<std::string_view> seen;
    for (const Node& name : names) {
      if (seen.insert(as_text(name)).second) {
        object.members.push_back({as_text(name), Term::anything, true});
      }
    }
    return object;
  }

  Term dependencies(const Node& value) {
    std::vector<Term> parts;
    for (const auto& [name, needs] : as_object(value)) {
      const Term absent = limit(ObjectShape{.members = {{name, Term::nothing}}});
      const bool lists = needs.is_array() || needs.is_string();
      const Term then = lists ? limit(requiring(needs)) : schema(needs, below(place_, name));
      parts.push_back(add(Kind::any, {absent, add(Kind::all, {!absent, then})}));
    }
    return add(Kind::all, parts);
  }

  Term other_keys(Covered seen, const Node& value) {
    seen.patterns.push_back(formulas_.one_of_names(std::move(seen.names)));
    const Term keys = seen.patterns.size() == 1 ? seen.patterns[0] : add(Kind::any, seen.patterns);
    return rule(!keys, schema(value, place_));
  }

  static Covered covered(const Node& node) {
    const Node* prefix = find_key(node, "prefixItems");
    return {.items = prefix == nullptr ? 0 : as_array(*prefix).size()};
  }

  Covered covered_keys(const Node& node, Covered seen) {
    if (const Node* declared = find_key(node, "properties")) {
      for (const auto& member : as_object(*declared)) seen.names.push_back(member.first);
    }
    if (const Node* patterns = find_key(node, "patternProperties")) {
      for (const auto& member : as_object(*patterns)) {
        seen.patterns.push_back(matching(strings_.pattern(member.first)));
      }
    }
    return seen;
  }

  // What is evaluated must not depend on the value, so only allOf and $ref may add to it.
  Covered evaluated(bool of_keys) {
    Covered seen;
    std::vector<std::pair<const Node*, bool>> open{{node_, true}};  // and whether it always applies
    for (size_t i = 0; i < open.size(); ++i) {
      if (open.size() > kMaxPrefix) fail("too many subschemas stand beside it");
      const auto [node, is_sure] = open[i];
      if (!node->is_object()) continue;
      for (const auto& [key, value] : as_object(*node)) {
        if (key == "$ref") open.emplace_back(&target(*node), is_sure);
        if (key == "if" || key == "then" || key == "else") open.emplace_back(&value, false);
        if (key.ends_with("Of") || key == "dependentSchemas" || key == "dependencies") {
          for (const Node& part : value) open.emplace_back(&part, is_sure && key == "allOf");
        }
        const bool is_rest =
            key == (of_keys ? "additionalProperties" : "items") ||
            (i > 0 && key == (of_keys ? "unevaluatedProperties" : "unevaluatedItems"));
        const bool is_part = of_keys ? key == "properties" || key == "patternProperties"
                                     : key == "prefixItems" || key == "contains";
        if (!is_rest && !is_part) continue;
        if (!is_sure || key == "contains" || (is_rest && value.is_array())) {
          fail("what is evaluated depends on the value, which is not supported");
        }
        if (is_rest) seen.all_keys = seen.all_items = true;
      }
      if (of_keys) seen = covered_keys(*node, std::move(seen));
      seen.items = std::max(seen.items, covered(*node).items);
    }
    return seen;
  }

  const Node& target(const Node& node) {
    return references_.resolve(node, as_text(*find_key(node, "$ref")));
  }

  Term schema(const Node& node, std::string_view place) {
    if (node.is_boolean()) return is_true(&node) ? Term::anything : Term::nothing;
    const auto [found, is_new] = terms_.try_emplace(&node);
    if (is_new) {
      found->second = formulas_.add({.place = place});
      waiting_.push_back(&node);
    }
    return found->second;
  }

  std::vector<Term> schemas(const Node& value) {
    std::vector<Term> terms;
    for (const Node& item : as_array(value)) {
      terms.push_back(schema(item, below(place_, std::to_string(terms.size()))));
    }
    return terms;
  }

  const Node* beside(std::string_view key) const { return find_key(*node_, key); }
  Term sibling(std::string_view key) {
    return beside(key) == nullptr ? Term::anything : schema(*beside(key), below(parent_, key));
  }

  // Short and on one line, as it goes into messages.
  std::string_view below(std::string_view parent, std::string_view key) {
    std::string place = fmt::format("{}{}{}", parent, parent.empty() ? "" : "/", key);
    if (place.size() > kMaxPlace) {
      size_t cut = place.size() - kMaxPlace;
      while ((place[cut] & 0xc0) == 0x80) ++cut;
      place.replace(0, cut, "...");
    }
    std::ranges::replace_if(
        place, [](char byte) { return uint8_t(byte) < ' '; }, ' ');
    return formulas_.keep(std::move(place));
  }

  Term add(Kind kind, std::vector<Term> parts) {
    return formulas_.add({kind, std::move(parts), {}, place_});
  }
  Term only(Shape shape) { return formulas_.add({Kind::shape, {}, std::move(shape), place_}); }
  Term limit(Shape shape) { return formulas_.add({Kind::keyword, {}, std::move(shape), place_}); }
  Term rule(Term keys, Term value) { return limit(ObjectShape{.rules = {{keys, value, place_}}}); }
  Term matching(const Language* language) {
    return language == nullptr ? Term::anything : limit(StringShape{.matches = {{language}}});
  }

  References references_;
  Formulas& formulas_;
  Strings& strings_;
  Gaps& gaps_;
  std::unordered_map<const Node*, Term> terms_;
  std::deque<const Node*> waiting_;
  // The schema that is being read, its place, its type and the place of its present keyword.
  const Node* node_ = nullptr;
  std::string_view parent_;
  Term type_ = Term::anything;
  std::string_view place_;
};

}  // namespace

Term read_schema(const Node& root, Formulas& formulas, Strings& strings, Gaps& gaps) {
  return Reader(root, formulas, strings, gaps).read(root);
}

}  // namespace puna::schema
