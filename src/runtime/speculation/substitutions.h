#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace puna {

// The words that a reply replaces as it copies a text, as in a rename. They are kept as text, since
// a name has other tokens after a space, a bracket or an underscore.
class Substitutions {
 public:
  explicit Substitutions(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  struct Range {
    int begin;
    int end;
  };
  // Notes that the `written` tokens took the place of the `source` ones.
  void learn(std::span<const Token> tokens, Range source, Range written);

  struct Replacement {
    int rule;
    int source_size;            // in tokens
    std::vector<Token> tokens;  // not empty
  };
  // What is written in place of the tokens from `place` on, or null. Valid until the next change.
  const Replacement* at(std::span<const Token> tokens, int place);
  // Notes whether a reply that came to a replacement made it.
  void count(int rule, bool was_made);
  // Whether the rule has been made more than once.
  bool is_confirmed(int rule) const { return rules_[rule].score > 1; }

  // Whether tokens `left` and `right` are parts of one word, if they follow each other.
  bool joins(Token left, Token right) const;

 private:
  struct Rule {
    std::string from;
    std::string to;
    int score = 0;  // the times that it was made, less those that it was not; it applies above 0
  };

  std::string text_of(std::span<const Token> tokens, Range range) const;
  std::vector<Token> encode(const std::string& text) const;
  std::optional<Replacement> apply(int rule, std::span<const Token> tokens, int place) const;

  Tokenizer tokenizer_;
  std::vector<Rule> rules_;
  std::unordered_map<int, std::optional<Replacement>> by_place_;  // a cache for `at`
};

}  // namespace puna
