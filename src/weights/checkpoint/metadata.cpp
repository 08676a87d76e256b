#include "weights/checkpoint/metadata.h"

#include "base/error.h"

namespace puna {
namespace {

template <class T>
const T& as(const Metadata::Value& value, std::string_view key, std::string_view wanted) {
  const T* held = std::get_if<T>(&value);
  if (held == nullptr) fail("setting {} should be {}", quote(key), wanted);
  return *held;
}

}  // namespace

void Metadata::set(std::string key, Value value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

const Metadata::Value* Metadata::lookup(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end() || std::holds_alternative<Null>(found->second)) return nullptr;
  return &found->second;
}

const Metadata::Value& Metadata::require(std::string_view key) const {
  const Value* value = lookup(key);
  if (value == nullptr) fail("setting {} is missing", quote(key));
  return *value;
}

std::optional<bool> Metadata::find_flag(std::string_view key) const {
  return has(key) ? std::optional(as<bool>(require(key), key, "true or false")) : std::nullopt;
}

std::optional<int64_t> Metadata::find_integer(std::string_view key) const {
  return has(key) ? std::optional(integer(key)) : std::nullopt;
}

std::optional<double> Metadata::find_number(std::string_view key) const {
  return has(key) ? std::optional(number(key)) : std::nullopt;
}

std::optional<std::string> Metadata::find_string(std::string_view key) const {
  return has(key) ? std::optional(string(key)) : std::nullopt;
}

int64_t Metadata::integer(std::string_view key) const {
  return as<int64_t>(require(key), key, "a whole number");
}

double Metadata::number(std::string_view key) const {
  const Value& value = require(key);
  if (const auto* whole = std::get_if<int64_t>(&value)) return double(*whole);
  return as<double>(value, key, "a number");
}

const std::string& Metadata::string(std::string_view key) const {
  return as<std::string>(require(key), key, "a string");
}

Metadata::Integers Metadata::integers(std::string_view key) const {
  const Value& value = require(key);
  if (const auto* lone = std::get_if<int64_t>(&value)) return {*lone};
  return as<Integers>(value, key, "a whole number, or a list of them");
}

Metadata::Numbers Metadata::numbers(std::string_view key) const {
  const Value& value = require(key);
  if (const auto* whole = std::get_if<Integers>(&value)) return {whole->begin(), whole->end()};
  return as<Numbers>(value, key, "a list of numbers");
}

const Metadata::Strings& Metadata::strings(std::string_view key) const {
  return as<Strings>(require(key), key, "a list of strings");
}

}  // namespace puna
