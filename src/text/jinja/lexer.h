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

// With every line end as "\n", and without the last one.
std::string normalize_lines(std::string_view source);

// Applies Jinja's trim_blocks and lstrip_blocks. `offset` follows the work, for the sake of errors.
Vector<Lexeme> lex(std::string_view source, size_t& offset);

}  // namespace puna::jinja
