#pragma once

#include <optional>
#include <set>

#include "base/json.h"

namespace puna::serving {

class Warnings;

using Keys = std::initializer_list<std::string_view>;

// Reads a JSON object of a request, and remembers which fields were read, so that `end` can report
// the rest. A null counts as absent. Every error is a RequestError that names the field.
class Fields {
 public:
  // `json` must outlive it. `name` is empty for the body itself. Hints go to `warnings`, also those
  // of the objects within; with none, they are refused.
  Fields(const OrderedJson& json, std::string name, Warnings* warnings = nullptr);

  // Whether hints are refused: under --strict, and in the C interface.
  bool is_strict() const;

  const OrderedJson& json() const { return *json_; }
  // The field's path from the body, such as "messages[0].role".
  std::string name_of(std::string_view key) const;

  // `find` returns null for an absent field, and `get` refuses it.
  const OrderedJson* find(std::string_view key);
  const OrderedJson* find(std::string_view key, OrderedJson::value_t type);
  const OrderedJson& get(std::string_view key);

  std::optional<bool> flag(std::string_view key);
  std::optional<double> number(std::string_view key, double lowest, double highest);
  std::optional<int> integer(std::string_view key, int lowest, int highest = INT32_MAX);
  std::optional<std::string> text(std::string_view key);
  std::string required_text(std::string_view key);
  std::optional<std::string> one_of(std::string_view key, Keys values);
  // A list of strings, or one alone.
  std::optional<std::vector<std::string>> texts(std::string_view key);
  std::optional<Fields> object(std::string_view key);
  Fields required_object(std::string_view key);
  std::vector<Fields> objects(std::string_view key);

  // Marks fields as read, for those that change no result.
  void accept(Keys keys);
  // For a constraint that Puna lacks: refuses any value but `off` or an empty one.
  void only(std::string_view key, const OrderedJson& off);
  // Warns "NAME `why`, so it was `outcome`", or if strict refuses with "NAME `why`". It marks the
  // field as read.
  void hint(std::string_view key, std::string_view why, std::string_view outcome = "ignored");
  // For a hint that Puna lacks: reports any value but `off` or an empty one.
  void hint_unless(std::string_view key, const OrderedJson& off);
  // The keys of the unread fields that have one of `names`, in snake case or camel case. They are
  // other engines' spellings, so there are none if it is strict.
  std::vector<std::string> spellings(Keys names) const;
  // Reports as hints the fields that nothing has read, but refuses a constraint among them.
  void end() const;
  // The same for a request that generates nothing, in which no field is a constraint.
  void end_without_reply() const;
  // Refuses every field that nothing has read, for an object that is itself a constraint.
  void end_exactly() const;

  [[noreturn]] void refuse(std::string_view key, std::string_view why) const;

 private:
  bool is_unread(const OrderedJson& value) const;
  void report_unread(bool refuses) const;
  // Why a field is not `off` or empty, or nothing if it is.
  std::optional<std::string> why_not_off(std::string_view key, const OrderedJson& off);

  const OrderedJson* json_;
  std::string name_;
  Warnings* warnings_;
  std::set<const OrderedJson*> read_;
  std::vector<std::string> known_;  // the keys that were asked for, to suggest for a misspelt one
};

}  // namespace puna::serving
