// An input is a grammar, a NUL, and choices. The grammar is GBNF if it has "::=", Lark if it has
// "start:", and otherwise a pattern. Each choice picks a token from the mask, which must agree with
// `take` and never be empty.

#include "base/error.h"
#include "grammar/vocabulary.h"
#include "text/grammar/matcher.h"
#include "text/grammar/parsers/gbnf.h"
#include "text/grammar/parsers/lark.h"
#include "text/grammar/parsers/regex.h"

namespace puna {
namespace {

constexpr size_t kMaxChoices = 12;

const Texts kPieces = {"a",   "aa",  "ab", "ba", "aaaa",  "abab",  "00",       "a0",      "a\"",
                       "\",", "a\n", "é",  "aé", "a\xc3", "\xa9z", "\xe2\x80", "a\u2028", "😀"};

std::string from_lark(std::string_view source) {
  try {
    return lark_to_regex(source);
  } catch (const Error& error) {
    throw Refusal(error.what());
  }
}

Grammar compile(std::string_view source, uint8_t flags, const Tokenizer& tokenizer) {
  Grammar grammar;
  if (source.find("::=") != std::string_view::npos) {
    grammar.start = add_gbnf(grammar, source, tokenizer);
    return grammar;
  }
  Expressions& make = grammar.expressions;
  const bool is_lark = source.find("start:") != std::string_view::npos;
  Expr set = parse_regex(make, is_lark ? from_lark(source) : std::string(source),
                         {.searches = bool(flags & 1), .is_generous = bool(flags & 2)});
  if (flags & 4) {
    set =
        make.both(set, make.repeat(make.character_of({{0, 0x10ffff}}), flags >> 3 & 1, flags >> 3));
  }
  grammar.start = grammar.text(set);
  return grammar;
}

void walk(Matcher matcher, std::string_view choices, const Tokenizer& tokenizer,
          bool names_tokens) {
  for (const char choice : choices.substr(0, kMaxChoices)) {
    const std::span<const uint32_t> mask = matcher.mask();
    std::vector<Token> allowed;
    for (Token id = 0; id < tokenizer.size(); ++id) {
      if (mask[size_t(id) / 32] >> id % 32 & 1) {
        allowed.push_back(id);
      } else {
        PUNA_ASSERT(!matcher.take(id));
      }
    }
    // A grammar that names a byte's only token has no way left to spell that byte.
    if (allowed.empty() && names_tokens) return;
    PUNA_ASSERT(!allowed.empty());
    PUNA_ASSERT(matcher.take(allowed[allowed.size() - 1 - uint8_t(choice) % allowed.size()]));
  }
}

}  // namespace
}  // namespace puna

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const puna::TokenTrie tokens = puna::vocabulary_of(puna::kPieces);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view source = input.substr(0, input.find('\0'));
  const std::string_view choices = input.substr(source.size());
  const uint8_t flags = choices.empty() ? 0 : uint8_t(choices.back());
  try {
    puna::walk({puna::compile(source, flags, tokens.tokenizer()), tokens}, choices,
               tokens.tokenizer(), source.find("<[") != std::string_view::npos);
  } catch (const puna::Refusal&) {
  }
  return 0;
}
