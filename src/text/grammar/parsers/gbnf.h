#pragma once

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

// Adds the rules of a grammar in llama.cpp's GBNF, and returns its root. An error has the line and
// the column.
Symbol add_gbnf(Grammar& grammar, std::string_view source, const Tokenizer& tokenizer);

}  // namespace puna
