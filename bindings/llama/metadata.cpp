#include "metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace puna::llama {
namespace {

using Json = nlohmann::json;

// These take long to read, and most programs never ask.
constexpr std::string_view kLongLists[] = {"tokenizer.ggml.tokens", "tokenizer.ggml.merges",
                                           "tokenizer.ggml.scores", "tokenizer.ggml.token_type",
                                           "tokenizer.ggml.precompiled_charsmap"};

// Nested lists, which Puna does not read, count as absent.
Json read(const Metadata::Reader& reader, const char* key) {
  Buffer json;
  const puna_status status = reader(key, &json);
  if (status == PUNA_ERROR && key != nullptr) return {};
  check(status);
  return Json::parse(json.text());
}

bool is_list_of_texts(const Json& value) {
  return value.is_array() && !value.empty() && value[0].is_string();
}

int32_t copy_if_found(const char* text, char* buffer, size_t capacity) {
  const int32_t size = copy_text(text != nullptr ? text : "", buffer, capacity);
  return text != nullptr ? size : -1;
}

}  // namespace

std::string json_of(const Overrides& overrides) {
  Json json = Json::object();
  for (const auto& entry : overrides)
    std::visit([&](const auto& value) { json[entry.first] = value; }, entry.second);
  return json.dump();
}

std::string json_of(const std::vector<std::string>& texts) { return Json(texts).dump(); }

const System& this_system() {
  static const System facts = [] {
    Buffer text;
    check(puna_system_info(&text));
    const Json json = Json::parse(text.text());
    return System{json.at("isa"), json.at("threads"), json.at("chat_templates"),
                  int(json.at("devices").size()) - 1};
  }();
  return facts;
}

Metadata::Metadata(Reader reader) : reader_(std::move(reader)) {
  for (const std::string& key : read(reader_, nullptr).get<std::vector<std::string>>()) {
    if (std::ranges::count(kLongLists, key) > 0) continue;
    const Json value = read(reader_, key.c_str());
    if (value.is_string()) {
      scalars_[key] = value.get<std::string>();
    } else if (value.is_number_float()) {
      scalars_[key] = fmt::format("{:f}", value.get<double>());
    } else if (value.is_number() || value.is_boolean()) {
      scalars_[key] = value.dump();
    } else if (is_list_of_texts(value)) {
      value.get_to(lists_[key]);
    }
  }
}

const char* Metadata::text(std::string_view key) const {
  const auto found = scalars_.find(key);
  return found == scalars_.end() ? nullptr : found->second.c_str();
}

std::optional<double> Metadata::number(const std::string& key) const {
  const Json whole = read(reader_, key.c_str());
  const Json& value = whole.is_array() && !whole.empty() ? whole[0] : whole;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

std::vector<std::string> Metadata::texts(const std::string& key) const {
  const Json value = read(reader_, key.c_str());
  return is_list_of_texts(value) ? value.get<std::vector<std::string>>()
                                 : std::vector<std::string>();
}

std::vector<double> Metadata::numbers(const std::string& key) const {
  std::vector<double> all;
  for (const Json& one : read(reader_, key.c_str()))
    all.push_back(one.is_number() ? one.get<double>() : 0);
  return all;
}

const std::vector<std::string>* Metadata::kept_texts(std::string_view key) const {
  const auto found = lists_.find(key);
  return found == lists_.end() ? nullptr : &found->second;
}

const char* Metadata::key_at(int32_t index) const {
  return index < 0 || index >= count() ? nullptr
                                       : std::next(scalars_.begin(), index)->first.c_str();
}

int32_t Metadata::copy_value(const char* key, char* buffer, size_t capacity) const {
  return copy_if_found(key != nullptr ? text(key) : nullptr, buffer, capacity);
}

int32_t Metadata::copy_key_at(int32_t index, char* buffer, size_t capacity) const {
  return copy_if_found(key_at(index), buffer, capacity);
}

int32_t Metadata::copy_value_at(int32_t index, char* buffer, size_t capacity) const {
  return copy_value(key_at(index), buffer, capacity);
}

}  // namespace puna::llama
