#pragma once

#include <string>
#include <vector>

namespace puna {

// A stretch of a reply. A call is its tool's name, and the arguments that follow are its own.
struct Piece {
  enum class Kind { text, reasoning, call, arguments };

  Kind kind;
  std::string text;

  bool operator==(const Piece&) const = default;
};

// The same reply gives the same list, however it was cut.
inline void add_piece(std::vector<Piece>& pieces, Piece::Kind kind, std::string_view text) {
  if (kind != Piece::Kind::call && !pieces.empty() && pieces.back().kind == kind) {
    pieces.back().text += text;
  } else if (!text.empty()) {
    pieces.push_back({kind, std::string(text)});
  }
}

}  // namespace puna
