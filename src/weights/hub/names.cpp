#include "weights/hub/names.h"

#include <algorithm>

#include "base/files.h"
#include "base/utf8.h"

namespace puna::hub {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// The hub's own rule for an owner or a repo. "--" stands for the slash in the cache.
bool is_repo_part(std::string_view part) {
  return !part.empty() && part.size() <= 96 && is_word_character(part.front()) &&
         is_word_character(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos && std::ranges::all_of(part, [](char c) {
           return is_word_character(c) || c == '-' || c == '.';
         });
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

std::optional<Name> parse_name(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repo = text.substr(0, colon);
  const std::string_view type = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const size_t slash = repo.find('/');
  if (slash == std::string_view::npos || !is_repo_part(repo.substr(0, slash)) ||
      !is_repo_part(repo.substr(slash + 1)) ||
      (colon != std::string_view::npos && !is_safe_file_name(type))) {
    return std::nullopt;
  }
  return Name{std::string(repo), std::string(type)};
}

bool is_safe_file_name(std::string_view name) {
  if (name.empty() || name.size() > 1024 || name.find("//") != std::string_view::npos) return false;
  for (std::string_view rest = name; !rest.empty();) {
    const auto [code, size] = first_character(rest);
    if (code < 0x20 || (code >= 0x7F && code < 0xA0) || code == '\\') return false;
    rest.remove_prefix(size);
  }
  const Path path(name);
  return std::none_of(path.begin(), path.end(), [](const Path& part) {
    return part.empty() || part == "/" || part == "." || part == "..";
  });
}

bool is_commit(std::string_view text) { return is_hex(text, 40); }
bool is_checksum(std::string_view text) { return is_hex(text, 40) || is_sha256(text); }
bool is_sha256(std::string_view text) { return is_hex(text, 64); }

}  // namespace puna::hub
