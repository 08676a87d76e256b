#pragma once

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

struct GbnfNode {
  enum Kind { text, tokens, reference, sequence, either, repeat } kind = sequence;
  Expr bytes = Expr::nothing;
  TokenSet token_set = {};
  size_t rule = 0;
  std::vector<GbnfNode> parts = {};
  int least = 0;
  int most = 0;
};

// The body of each rule, the root's first. Every rule that is named is defined.
std::vector<GbnfNode> read_gbnf(std::string_view source, Expressions& expressions,
                                const Tokenizer& tokenizer);

}  // namespace puna
