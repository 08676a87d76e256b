#pragma once

// The names that users type, and the checks on those from the hub before they become paths.

#include <optional>
#include <string>
#include <string_view>

namespace puna::hub {

struct Name {
  std::string repo;  // owner/repo
  std::string type;  // may be empty

  std::string text() const { return type.empty() ? repo : repo + ":" + type; }
};

std::optional<Name> parse_name(std::string_view text);

// A relative path that stays below its folder, and can be shown in a terminal.
bool is_safe_file_name(std::string_view name);

bool is_commit(std::string_view text);
bool is_checksum(std::string_view text);  // SHA-1 or SHA-256
bool is_sha256(std::string_view text);

}  // namespace puna::hub
