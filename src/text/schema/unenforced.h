#pragma once

#include <fmt/core.h>

#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace puna::schema {

inline constexpr std::string_view kTooMuchWork = "the schema takes too much work to compile";
inline constexpr std::string_view kTooMuchInAll =
    "the request's schemas together take too much work to compile";

// Handles schema keywords that cannot be enforced: refuses them, or lists them if `relaxes` is set.
class Unenforced {
 public:
  explicit Unenforced(bool relaxes) : relaxes_(relaxes) {}

  // If it returns, the caller goes on without the keyword.
  void report(std::string_view place, std::string_view reason) {
    std::string line = fmt::format("{}: {}", place.empty() ? "#" : place, reason);
    if (!relaxes_) throw Refusal("JSON schema at " + line);
    if (seen_.insert(line).second) lines_.push_back(std::move(line));
  }

  bool relaxes() const { return relaxes_; }
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  bool relaxes_;
  std::set<std::string> seen_;
  std::vector<std::string> lines_;
};

}  // namespace puna::schema
