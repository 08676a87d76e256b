#pragma once

#include <string>
#include <vector>

namespace puna {

// A section of a parsed reply. A `call` holds a tool's name, and its `arguments` come next.
struct ReplyPart {
  enum class Kind { text, reasoning, call, arguments };

  Kind kind;
  std::string text;

  bool operator==(const ReplyPart&) const = default;
};

// Appends `text`, merged into the last part if of the same kind, so that chunking leaves no trace.
inline void add_reply_part(std::vector<ReplyPart>& parts, ReplyPart::Kind kind,
                           std::string_view text) {
  if (kind != ReplyPart::Kind::call && !parts.empty() && parts.back().kind == kind) {
    parts.back().text += text;
  } else if (!text.empty()) {
    parts.push_back({kind, std::string(text)});
  }
}

}  // namespace puna
