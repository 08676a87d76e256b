#pragma once

#include <random>

#include "grammar/vocabulary.h"
#include "support/testing.h"
#include "text/grammar/matcher.h"
#include "text/grammar/parsers/gbnf.h"

namespace puna {

// Every text of 1 to `longest` letters.
inline Texts texts_over(const Texts& letters, int longest) {
  Texts all = letters;
  size_t from = 0;
  for (int length = 1; length < longest; ++length) {
    for (const size_t end = all.size(); from < end; ++from) {
      for (const std::string& letter : letters) all.push_back(all[from] + letter);
    }
  }
  return all;
}

inline const TokenTrie& small_vocabulary() {
  static const TokenTrie tokens = vocabulary_of(texts_over({"a", "b"}, 3));
  return tokens;
}

inline Matcher matcher_of(std::string_view gbnf, const TokenTrie& tokens = small_vocabulary()) {
  Grammar grammar;
  grammar.start = add_gbnf(grammar, gbnf, tokens.tokenizer());
  return {std::move(grammar), tokens};
}

inline bool matches(Matcher matcher, std::string_view text) {
  return matcher.take(text) && matcher.is_match();
}

inline std::vector<Token> allowed(Matcher& matcher) {
  const std::span<const uint32_t> mask = matcher.mask();
  std::vector<Token> ids;
  for (size_t id = 0; id < mask.size() * 32; ++id) {
    if (mask[id / 32] >> id % 32 & 1) ids.push_back(Token(id));
  }
  return ids;
}

struct Dice {
  int below(size_t count) { return int(engine() % count); }

  // Only --gtest_shuffle changes the seed, so add --gtest_repeat for a longer search.
  std::mt19937 engine{
      GTEST_FLAG_GET(shuffle) ? uint32_t(testing::UnitTest::GetInstance()->random_seed()) : 7};
};

enum class Standing { dead, open, whole };

// Takes random tokens, and holds each mask against what `judge` says of the text with each token.
template <class Judge>
void expect_masks(Matcher matcher, const TokenTrie& tokens, Dice& dice, int steps, Judge judge) {
  const Tokenizer& tokenizer = tokens.tokenizer();
  std::string text;
  for (int step = 0; step < steps; ++step) {
    std::vector<Token> expected, refused;
    const bool is_whole = judge(text) == Standing::whole;
    for (Token id = 0; id < tokenizer.size(); ++id) {
      const bool fits = id < kFirstByte
                            ? id == kEnd && is_whole
                            : judge(text + std::string(tokenizer.piece(id))) != Standing::dead;
      (fits ? expected : refused).push_back(id);
    }
    ASSERT_EQ(allowed(matcher), expected) << "after " << quote(text);
    ASSERT_EQ(matcher.is_match(), is_whole) << "after " << quote(text);
    ASSERT_FALSE(matcher.take(refused[dice.below(refused.size())])) << "after " << quote(text);
    std::erase(expected, kEnd);
    if (expected.empty()) return;
    const Token next = expected[dice.below(expected.size())];
    ASSERT_TRUE(matcher.take(next)) << "after " << quote(text);
    text += tokenizer.piece(next);
  }
}

}  // namespace puna
