#pragma once

#include <mutex>
#include <set>

#include "base/json.h"
#include "serving/catalog/catalog.h"

// A hint is a field that Puna can pass over and still give a right reply. A constraint is a field
// that limits the reply, so it is honoured or refused.
namespace puna::serving {

// Only this many bytes of a field's name are compared or shown.
inline constexpr size_t kLongestFieldName = 100;

// What a server or a batch does with hints. Any thread may use it.
class HintPolicy {
 public:
  HintPolicy(bool is_strict, Log log) : is_strict_(is_strict), log_(std::move(log)) {}

  bool is_strict() const { return is_strict_; }
  // Logs a field's name, the first time that any request has it. `nearest` may be empty.
  void log_once(std::string_view field, std::string_view nearest) const;

 private:
  bool is_strict_;
  Log log_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> logged_;
};

// What one request's response says in `warnings`. Their number and length are bounded.
class Warnings {
 public:
  // With no policy, hints are refused.
  explicit Warnings(const HintPolicy* policy) : policy_(policy) {}

  bool takes_hints() const { return policy_ != nullptr && !policy_->is_strict(); }
  bool is_full() const;
  void add(std::string_view warning);
  // `nearest` is the known name that `field` may be a misspelling of.
  void add_hint(std::string_view field, std::string_view warning, std::string_view nearest = {});

  const std::vector<std::string>& list() const { return list_; }
  std::vector<std::string> take() { return std::exchange(list_, {}); }

 private:
  const HintPolicy* policy_;
  std::vector<std::string> list_;
};

// A name in lower case and without separators, so that maxTokens and max_tokens are the same.
std::string plain_name(std::string_view name);
// The one of `known` that `name` is likeliest to be a misspelling of, or "" if none is close.
std::string_view nearest_name(std::string_view name, std::span<const std::string> known);

// If a field that no reader knows is a constraint in some engine's spelling, returns `key`. If it
// wraps one, as `extra_body` may, returns the path to that. One that is switched off is none.
std::optional<std::string> find_constraint(std::string_view key, const OrderedJson& value);

}  // namespace puna::serving
