#include "weights/checkpoint/json_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace puna {
namespace {

constexpr size_t kMaxKeyBytes = 1024;

bool is_integer(const Json& json) {
  return json.is_number_integer() &&
         !(json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX);
}

Metadata::Value to_value(const Json& json) {
  if (json.is_null()) return Metadata::Null();
  if (json.is_boolean()) return json.get<bool>();
  if (is_integer(json)) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  const auto all = [&](auto test) { return std::all_of(json.begin(), json.end(), test); };
  if (all(is_integer)) return json.get<Metadata::Integers>();
  if (all(std::mem_fn(&Json::is_number))) return json.get<Metadata::Numbers>();
  if (all(std::mem_fn(&Json::is_string))) return json.get<Metadata::Strings>();
  return Metadata::Nested();
}

void flatten(const Json& object, const std::string& prefix, Metadata& settings) {
  for (const auto& item : object.items()) {
    const std::string key = prefix + item.key();
    if (key.size() > kMaxKeyBytes) fail("key {} is over {} bytes long", quote(key), kMaxKeyBytes);
    if (item.value().is_object()) {
      flatten(item.value(), key + ".", settings);
    } else {
      settings.set(key, to_value(item.value()));
    }
  }
}

}  // namespace

Metadata read_json_settings(const Path& path) {
  const Json json = read_json_object(path);
  Metadata settings;
  with_context(path.string(), [&] { flatten(json, "", settings); });
  return settings;
}

}  // namespace puna
