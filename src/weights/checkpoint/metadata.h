#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace puna {

// A model's settings: GGUF's key-value pairs, or a JSON file with nested keys joined by dots.
// A getter throws an Error that names the key when the value has another type or, unless the getter
// is a `find`, when it is missing. A null counts as missing.
class Metadata {
 public:
  struct Null {};
  struct Nested {};  // an array of arrays or of mixed values, which nothing reads
  using Integers = std::vector<int64_t>;
  using Numbers = std::vector<double>;
  using Strings = std::vector<std::string>;
  using Value =
      std::variant<Null, bool, int64_t, double, std::string, Integers, Numbers, Strings, Nested>;
  using Entries = std::map<std::string, Value, std::less<>>;

  void set(std::string key, Value value);
  const Entries& entries() const { return entries_; }
  bool has(std::string_view key) const { return lookup(key) != nullptr; }
  bool is_null(std::string_view key) const { return entries_.contains(key) && !has(key); }

  std::optional<bool> find_flag(std::string_view key) const;
  std::optional<int64_t> find_integer(std::string_view key) const;
  std::optional<double> find_number(std::string_view key) const;
  std::optional<std::string> find_string(std::string_view key) const;

  int64_t integer(std::string_view key) const;
  double number(std::string_view key) const;
  const std::string& string(std::string_view key) const;
  Integers integers(std::string_view key) const;  // a lone integer is a list of one
  Numbers numbers(std::string_view key) const;
  const Strings& strings(std::string_view key) const;

 private:
  const Value* lookup(std::string_view key) const;
  const Value& require(std::string_view key) const;

  Entries entries_;
};

}  // namespace puna
