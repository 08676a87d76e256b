#include "text/schema/reader.h"

#include <unordered_set>

#include "text/schema/coverage.h"
#include "text/schema/formats.h"
#include "text/schema/numbers.h"

namespace puna::schema {
namespace {

using Kind = Formula::Kind;

constexpr size_t kMaxFormulas = 400'000;
constexpr size_t kMaxPrefix = 256;
constexpr size_t kMaxPlace = 200;

// Equal values have equal hashes, however they are written.
size_t hash_of_value(const Node& value) {
  const std::hash<std::string> hash;
  if (is_number(value)) {
    const Decimal number = as_number(value);
    return hash(fmt::format("{} {} {}", number.is_negative, number.digits, number.exponent));
  }
  if (!value.is_structured()) return hash(to_text(value));
  size_t sum = 0;
  for (const auto& item : value.items()) {
    sum += hash(fmt::format("{} {}", hash_of_value(item.value()), item.key()));
  }
  return sum;
}

std::vector<size_t> hashes_of(const Node& value, bool is_list) {
  if (!is_list) return {hash_of_value(value)};
  std::vector<size_t> hashes;
  for (const Node& option : value) hashes.push_back(hash_of_value(option));
  return hashes;
}

class Reader {
 public:
  Reader(const Node& root, Effort effort, Formulas& formulas, Strings& strings,
         Unenforced& unenforced)
      : references_(root),
        effort_(effort),
        formulas_(formulas),
        strings_(strings),
        unenforced_(unenforced) {}

  // Subschemas wait in a queue, so neither nesting nor references use the stack.
  Term read(const Node& root) {
    const Term term = schema(root, "#");
    for (; !waiting_.empty(); waiting_.pop_front()) {
      node_ = waiting_.front();
      Formula& formula = formulas_[terms_.at(node_)];
      parent_ = place_ = formula.place;
      if (!node_->is_object() || formulas_.size() > kMaxFormulas) {
        unenforced_.report(place_, node_->is_object() ? "the schema is too large"
                                                      : "a schema must be an object or a boolean");
        formula.kind = Kind::left_out;
        continue;
      }
      const bool is_only_reference = references_.draft() <= 7 && beside("$ref") != nullptr;
      for (const auto& [key, value] : as_object(*node_)) {
        if (is_only_reference && key != "$ref") continue;
        const Term part = guarded_keyword(key, value);
        if (part != Term::anything) formula.parts.push_back(part);
        if ((key == "const" || key == "enum") && formulas_[part].kind != Kind::left_out) {
          formula.listed = hashes_of(value, key == "enum");
        }
      }
      // `type` goes first, as it prunes the most. Alternatives go last, so as not to set the key
      // order.
      const auto is_plain = [&](Term part) {
        return formulas_[part].kind != Kind::any && formulas_[part].kind != Kind::one;
      };
      std::stable_partition(formula.parts.begin(), formula.parts.end(), is_plain);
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
      unenforced_.report(place_, error.what());
      return add(Kind::left_out, {});
    }
  }

  Term keyword(std::string_view key, const Node& value) {
    if (key == "type") return type_ = types(value);
    if (key == "const") return constant(value, 0);
    if (key == "enum") return choices(value);
    if (key == "$ref") return schema(references_.target(*node_), below("", as_text(value)));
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
    if (key == "maximum") return limit(numbers_up_to(bound("exclusiveMaximum")));
    if (key == "exclusiveMinimum" && !value.is_boolean()) {
      return limit(NumberShape{.low = {as_number(value), true}});
    }
    if (key == "exclusiveMaximum" && !value.is_boolean()) {
      return limit(numbers_up_to({as_number(value), true}));
    }
    if (key == "multipleOf" || (key == "divisibleBy" && references_.draft() == 3)) {
      check_effort();
      return limit(NumberShape{.steps = {step_of(as_number(value), place_)}});
    }
    if (key == "minLength") return limit(StringShape{{as_count(value)}});
    if (key == "maxLength") return limit(StringShape{{0, as_count(value)}});
    if (key == "pattern") return matching(language(as_text(value)));
    if (key == "format") return matching(find_format(as_text(value)));
    return Term::anything;
  }

  Term array_keyword(std::string_view key, const Node& value) {
    if (key == "minItems") return limit(ArrayShape{.size = {as_count(value)}});
    if (key == "maxItems") return limit(ArrayShape{.size = {0, as_count(value)}});
    if (key == "prefixItems" || (key == "items" && value.is_array())) return tuple(schemas(value));
    if (key == "items") return items_from(covered_by(*node_, Part::items).items, value);
    if (key == "additionalItems") {
      const Node* items = beside("items");
      if (items != nullptr && items->is_array()) return items_from(items->size(), value);
    }
    if (key == "unevaluatedItems") {
      const Covered seen = evaluated_by(*node_, Part::items, references_);
      if (!seen.is_all) return items_from(seen.items, value);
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
    if (key == "additionalProperties") return other_keys(covered_by(*node_, Part::keys), value);
    if (key == "unevaluatedProperties") {
      const Covered seen = evaluated_by(*node_, Part::keys, references_);
      if (!seen.is_all) return other_keys(seen, value);
    }
    if (key == "patternProperties") {
      std::vector<Term> rules;
      for (const auto& [pattern, child] : as_object(value)) {
        const Term keys = matching(language(pattern));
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
    if (is_number(value)) {
      const Bound point{as_number(value)};
      const bool is_digits_only = to_text(value).find_first_of(".eE") == std::string::npos;
      return only(NumberShape{point, point, {}, is_digits_only});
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
    std::vector<Term> parts{formulas_.one_of_names(std::move(seen.names))};
    for (const std::string* pattern : seen.patterns) parts.push_back(matching(language(*pattern)));
    const Term keys = parts.size() == 1 ? parts[0] : add(Kind::any, parts);
    return rule(!keys, schema(value, place_));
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

  // The JSON pointer of `key` under `parent`, kept short and on one line for messages.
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
  Term matching(const Language* texts) {
    return texts == nullptr ? Term::anything : limit(StringShape{.matches = {{texts}}});
  }
  const Language* language(const std::string& pattern) {
    check_effort();
    return strings_.pattern(pattern);
  }
  void check_effort() const {
    if (effort_ != Effort::full) fail("the schema's patterns and multiples take too much work");
  }

  References references_;
  Effort effort_;
  Formulas& formulas_;
  Strings& strings_;
  Unenforced& unenforced_;
  std::unordered_map<const Node*, Term> terms_;
  std::deque<const Node*> waiting_;
  // The schema that is being read, its place, its type and the place of its present keyword.
  const Node* node_ = nullptr;
  std::string_view parent_;
  Term type_ = Term::anything;
  std::string_view place_;
};

}  // namespace

Term read_schema(const Node& root, Effort effort, Formulas& formulas, Strings& strings,
                 Unenforced& unenforced) {
  if (effort == Effort::none) return Term::anything;
  return Reader(root, effort, formulas, strings, unenforced).read(root);
}

}  // namespace puna::schema
