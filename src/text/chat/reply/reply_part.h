#pragma once

#include <string>
#include <vector>

namespace puna {

// A stretch of a reply. A call is its tool's name, and the arguments that follow are its own.
struct ReplyPart {
  enum class Kind { text, reasoning, call, arguments };

  Kind kind;
  std::string text;

  bool operator==(const ReplyPart&) const = default;
};

// The same reply gives the same list, however it was cut.
inline void add_reply_part(std::vector<ReplyPart>& parts, ReplyPart::Kind kind,
                           std::string_view text) {
  if (kind != ReplyPart::Kind::call && !parts.empty() && parts.back().kind == kind) {
    parts.back().text += text;
  } else if (!text.empty()) {
    parts.push_back({kind, std::string(text)});
  }
}

}  // namespace puna
