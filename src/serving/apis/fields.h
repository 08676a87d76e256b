#pragma once

#include <optional>
#include <set>

#include "base/json.h"

namespace puna::serving {

using Keys = std::initializer_list<std::string_view>;

// Reads a JSON object of a request, and remembers which fields were read, so that `end` can refuse
// the rest. A null counts as absent. Every error is a RequestError that names the field.
class Fields {
 public:
  // `json` must outlive it. `name` is empty for the body itself.
  Fields(const OrderedJson& json, std::string name);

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
  // For a feature that Puna lacks: refuses any value but `off` or an empty one.
  void only(std::string_view key, const OrderedJson& off);
  // Refuses the first field that nothing has read.
  void end() const;

  [[noreturn]] void refuse(std::string_view key, std::string_view why) const;

 private:
  const OrderedJson* json_;
  std::string name_;
  std::set<const OrderedJson*> read_;
};

}  // namespace puna::serving
