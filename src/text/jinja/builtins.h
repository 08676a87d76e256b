#pragma once

// The filters, tests, methods and functions that a template can name.

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace puna::jinja {

// Both throw for an unknown name, and for arguments left over.
Value apply_filter(std::string_view name, const Value& value, Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, Arguments& arguments);

std::optional<Value> find_method(const Value& self, std::string_view name);
std::optional<Value> find_function(std::string_view name);

using Builtin = Value (*)(const Value& self, Arguments& arguments);

// A callable value. `name` must outlive it.
Value bind(std::string_view name, Builtin builtin, const Value& self = {});

// `type` is dict_keys, dict_values or dict_items.
Value dict_view(const Value& dict, Type type);

// str.islower or str.isupper.
bool has_only_case(std::string_view text, bool upper);

}  // namespace puna::jinja
