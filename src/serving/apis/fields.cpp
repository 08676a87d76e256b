#include "serving/apis/fields.h"

#include <fmt/format.h>

#include <cmath>

#include "serving/catalog/request_error.h"

namespace puna::serving {

using Type = OrderedJson::value_t;

Fields::Fields(const OrderedJson& json, std::string name) : json_(&json), name_(std::move(name)) {
  if (json.is_object()) return;
  throw RequestError(RequestError::invalid,
                     fmt::format("{} must be a JSON object, not {}",
                                 name_.empty() ? "the body" : name_, json.type_name()),
                     name_);
}

std::string Fields::name_of(std::string_view key) const {
  return fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key);
}

void Fields::refuse(std::string_view key, std::string_view why) const {
  throw RequestError(RequestError::invalid, fmt::format("{} {}", name_of(key), why), name_of(key));
}

const OrderedJson* Fields::find(std::string_view key) {
  const auto found = json_->find(std::string(key));
  if (found == json_->end() || found->is_null()) return nullptr;
  read_.insert(&*found);
  return &*found;
}

const OrderedJson* Fields::find(std::string_view key, Type type) {
  const OrderedJson* value = find(key);
  if (value == nullptr || value->type() == type) return value;
  refuse(key, fmt::format("must be a JSON {}, not {}", OrderedJson(type).type_name(),
                          value->type_name()));
}

const OrderedJson& Fields::get(std::string_view key) {
  const OrderedJson* value = find(key);
  if (value == nullptr) refuse(key, "is missing");
  return *value;
}

std::optional<bool> Fields::flag(std::string_view key) {
  const OrderedJson* value = find(key, Type::boolean);
  return value ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<double> Fields::number(std::string_view key, double lowest, double highest) {
  const OrderedJson* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < lowest || value->get<double>() > highest) {
    refuse(key, fmt::format("must be a number from {} to {}, not {}", lowest, highest,
                            value->is_number() ? to_text(*value) : value->type_name()));
  }
  return value->get<double>();
}

std::optional<int> Fields::integer(std::string_view key, int lowest, int highest) {
  const std::optional<double> value = number(key, lowest, highest);
  if (value && *value != std::floor(*value)) refuse(key, "must be a whole number");
  return value ? std::optional(int(*value)) : std::nullopt;
}

std::optional<std::string> Fields::text(std::string_view key) {
  const OrderedJson* value = find(key, Type::string);
  return value ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::string Fields::required_text(std::string_view key) {
  get(key);
  return *text(key);
}

std::optional<std::string> Fields::one_of(std::string_view key, Keys values) {
  std::optional<std::string> value = text(key);
  if (!value || std::ranges::count(values, *value) > 0) return value;
  refuse(key, fmt::format("is {}, which is not supported; use {}", quote(*value),
                          fmt::join(values, " or ")));
}

std::optional<std::vector<std::string>> Fields::texts(std::string_view key) {
  const OrderedJson* value = find(key);
  if (value == nullptr) return std::nullopt;
  std::vector<std::string> all;
  for (const OrderedJson& item : *value) {  // a lone value is its own one item
    if (!item.is_string() || value->is_object())
      refuse(key, "must be a string or a list of strings");
    all.push_back(item.get<std::string>());
  }
  return all;
}

std::optional<Fields> Fields::object(std::string_view key) {
  const OrderedJson* value = find(key);
  return value ? std::optional(Fields(*value, name_of(key))) : std::nullopt;
}

Fields Fields::required_object(std::string_view key) { return {get(key), name_of(key)}; }

std::vector<Fields> Fields::objects(std::string_view key) {
  std::vector<Fields> all;
  if (const OrderedJson* list = find(key, Type::array)) {
    for (const OrderedJson& item : *list) {
      all.emplace_back(item, fmt::format("{}[{}]", name_of(key), all.size()));
    }
  }
  return all;
}

void Fields::accept(Keys keys) {
  for (const std::string_view key : keys) find(key);
}

void Fields::only(std::string_view key, const OrderedJson& off) {
  const OrderedJson* value = find(key);
  if (value == nullptr || *value == off || value->empty() || *value == "") return;
  refuse(key, off.is_null() ? "is not supported; leave it out"
                            : "is not supported with any value but " + to_text(off));
}

void Fields::end() const {
  for (const auto& [key, value] : json_->get_ref<const OrderedJson::object_t&>()) {
    if (value.is_null() || (value.is_array() && value.empty()) || read_.contains(&value)) continue;
    throw RequestError(
        RequestError::unknown_field,
        fmt::format("the field {} is not supported; leave it out", quote(name_of(key))),
        name_of(key.substr(0, 100)));
  }
}

}  // namespace puna::serving
