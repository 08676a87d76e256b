#pragma once

#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace puna::jinja {

struct Lexeme {
  enum class Kind : uint8_t { text, output_open, block_open, close, name, literal, symbol, end };

  Kind kind;
  size_t offset;
  std::string_view spelling;
  Value value;  // of text and of a literal
};

// Turns every line end into "\n", and drops a final one, as Jinja does.
std::string normalize_lines(std::string_view source);

// Splits a template into lexemes, with Jinja's trim_blocks and lstrip_blocks on. `offset` tracks
// the current position, so that the caller can locate an error.
Vector<Lexeme> lex(std::string_view source, size_t& offset);

}  // namespace puna::jinja
