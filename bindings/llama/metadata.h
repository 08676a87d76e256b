#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "boundary.h"

namespace puna::llama {

using Scalar = std::variant<bool, int64_t, double, std::string>;
using Overrides = std::map<std::string, Scalar>;

std::string json_of(const Overrides& overrides);
std::string json_of(const std::vector<std::string>& texts);

struct System {
  std::string isa;
  int threads;
  std::vector<std::string> chat_templates;
  int gpus;
};
const System& this_system();

// The keys of a model or an adapter.
class Metadata {
 public:
  // Gives a key's JSON, or with a null key the list of them.
  using Reader = std::function<puna_status(const char* key, puna_buffer* json)>;
  explicit Metadata(Reader reader);

  // Any value but a list, as llama.cpp spells it. Null if there is none.
  const char* text(std::string_view key) const;
  // The value as a number: a list gives its first element, and a flag 0 or 1.
  std::optional<double> number(const std::string& key) const;
  // These two are empty if there is no such list.
  std::vector<std::string> texts(const std::string& key) const;
  std::vector<double> numbers(const std::string& key) const;
  // A list of strings that lives as long as this does. Null for the tokenizer's long lists.
  const std::vector<std::string>* kept_texts(std::string_view key) const;

  // These serve the llama_*_meta_* functions.
  int32_t count() const { return int32_t(scalars_.size()); }
  int32_t copy_value(const char* key, char* buffer, size_t capacity) const;
  int32_t copy_key_at(int32_t index, char* buffer, size_t capacity) const;
  int32_t copy_value_at(int32_t index, char* buffer, size_t capacity) const;

 private:
  const char* key_at(int32_t index) const;

  Reader reader_;
  std::map<std::string, std::string, std::less<>> scalars_;
  std::map<std::string, std::vector<std::string>, std::less<>> lists_;
};

}  // namespace puna::llama
