#include "serving/apis/fields.h"

#include <fmt/format.h>

#include <cmath>

#include "serving/apis/hints.h"
#include "serving/catalog/request_error.h"

namespace puna::serving {

using Type = OrderedJson::value_t;

Fields::Fields(const OrderedJson& json, std::string name, Warnings* warnings)
    : json_(&json), name_(std::move(name)), warnings_(warnings) {
  if (json.is_object()) return;
  throw RequestError(RequestError::invalid,
                     fmt::format("{} must be a JSON object, not {}",
                                 name_.empty() ? "the body" : name_, json_type_name(json)),
                     name_);
}

bool Fields::is_strict() const { return warnings_ == nullptr || !warnings_->takes_hints(); }

std::string Fields::name_of(std::string_view key) const {
  return fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key);
}

void Fields::refuse(std::string_view key, std::string_view why) const {
  throw RequestError(RequestError::invalid, fmt::format("{} {}", name_of(key), why), name_of(key));
}

const OrderedJson* Fields::find(std::string_view key) {
  const auto found = json_->find(known_.emplace_back(key));
  if (found == json_->end() || found->is_null()) return nullptr;
  read_.insert(&*found);
  return &*found;
}

const OrderedJson* Fields::find(std::string_view key, Type type) {
  const OrderedJson* value = find(key);
  if (value == nullptr || value->type() == type) return value;
  refuse(key, fmt::format("must be a JSON {}, not {}", OrderedJson(type).type_name(),
                          json_type_name(*value)));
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
  const std::optional<double> near = to_double(*value);
  if (!near || *near < lowest || *near > highest) {
    refuse(key, fmt::format("must be a number from {} to {}, not {}", lowest, highest,
                            near ? to_text(*value).substr(0, 100) : value->type_name()));
  }
  return near;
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
  return value ? std::optional(Fields(*value, name_of(key), warnings_)) : std::nullopt;
}

Fields Fields::required_object(std::string_view key) { return {get(key), name_of(key), warnings_}; }

std::vector<Fields> Fields::objects(std::string_view key) {
  std::vector<Fields> all;
  if (const OrderedJson* list = find(key, Type::array)) {
    for (const OrderedJson& item : *list) {
      all.emplace_back(item, fmt::format("{}[{}]", name_of(key), all.size()), warnings_);
    }
  }
  return all;
}

void Fields::accept(Keys keys) {
  for (const std::string_view key : keys) find(key);
}

std::optional<std::string> Fields::why_not_off(std::string_view key, const OrderedJson& off) {
  const OrderedJson* value = find(key);
  if (value == nullptr || *value == off || value->empty() || *value == "") return std::nullopt;
  return off.is_null() ? "is not supported" : "is not supported with any value but " + to_text(off);
}

void Fields::only(std::string_view key, const OrderedJson& off) {
  if (const auto why = why_not_off(key, off))
    refuse(key, *why + (off.is_null() ? "; leave it out" : ""));
}

void Fields::hint(std::string_view key, std::string_view why, std::string_view outcome) {
  if (is_strict()) refuse(key, why);
  find(key);
  warnings_->add_hint(name_of(key), fmt::format("{} {}, so it was {}", name_of(key), why, outcome));
}

void Fields::hint_unless(std::string_view key, const OrderedJson& off) {
  if (const auto why = why_not_off(key, off)) hint(key, *why);
}

bool Fields::is_unread(const OrderedJson& value) const {
  return !value.is_null() && !(value.is_array() && value.empty()) && !read_.contains(&value);
}

std::vector<std::string> Fields::spellings(Keys names) const {
  constexpr size_t kMostSpellings = 16;  // `end` refuses any more, as constraints
  if (is_strict()) return {};
  std::set<std::string> plain_names;
  for (const std::string_view name : names) plain_names.insert(plain_name(name));
  std::vector<std::string> keys;
  for (const auto& [key, value] : json_->get_ref<const OrderedJson::object_t&>()) {
    // A longer key may end in anything, and a known name goes into the log as it is.
    if (key.size() > kLongestFieldName) continue;
    if (is_unread(value) && plain_names.contains(plain_name(key))) keys.push_back(key);
    if (keys.size() == kMostSpellings) break;
  }
  return keys;
}

void Fields::end() const {
  for (const auto& [key, value] : json_->get_ref<const OrderedJson::object_t&>()) {
    if (is_strict() || !is_unread(value)) continue;
    const std::optional<std::string> path = find_constraint(key, value);
    if (!path) continue;
    const std::string_view nearest = nearest_name(key, known_);
    throw RequestError(
        RequestError::unknown_field,
        fmt::format("the field {} is not supported here, and ignoring it could make the reply "
                    "wrong; leave it out{}",
                    quote(name_of(*path)), nearest.empty() ? "" : ", or use " + name_of(nearest)),
        name_of(*path));
  }
  end_without_reply();
}

void Fields::end_without_reply() const { report_unread(is_strict()); }

void Fields::end_exactly() const { report_unread(true); }

void Fields::report_unread(bool refuses) const {
  for (const auto& [key, value] : json_->get_ref<const OrderedJson::object_t&>()) {
    if (!is_unread(value)) continue;
    if (!refuses && warnings_->is_full()) return;
    const std::string name = name_of(key.substr(0, kLongestFieldName));
    const std::string_view nearest = nearest_name(key, known_);
    const std::string message =
        fmt::format("the field {} is not supported{}{}", quote(name),
                    refuses ? "; leave it out" : ", so it was ignored",
                    nearest.empty() ? "" : fmt::format(" (is {} meant?)", nearest));
    if (refuses) throw RequestError(RequestError::unknown_field, message, name);
    warnings_->add_hint(name, message, nearest);
  }
}

}  // namespace puna::serving
