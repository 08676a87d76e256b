#include "runtime/speculation/grammar_guide.h"

namespace puna {
namespace {

constexpr size_t kLongestForcedText = 24;
// With more bytes than this to choose from, the text is free, and its commas are not the grammar's.
constexpr int kMostStructuralBytes = 32;

enum Category { kForced, kMayGoOn, kAfterColon, kAfterComma, kMayHaveSpaces };
constexpr double kChances[] = {0.9, 0.6, 0.85, 0.45, 0.25};

std::optional<char> only_solid_byte(const ByteSet& bytes) {
  std::optional<char> only;
  for (int byte = bytes.next_from(0); byte < 256; byte = bytes.next_from(byte + 1)) {
    if (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r') continue;
    if (only) return std::nullopt;
    only = char(byte);
  }
  return only;
}

}  // namespace

void GrammarGuide::follow(std::span<const Token> tokens) {
  matcher_.go_back(verified_);
  for (const Token token : tokens) matcher_.take(token);
  verified_ = matcher_.state();
}

bool GrammarGuide::allows(Token token) {
  const State before = matcher_.state();
  const bool is_allowed = matcher_.take(token);
  matcher_.go_back(before);
  return is_allowed;
}

bool GrammarGuide::is_narrow() { return only_solid_byte(matcher_.next_bytes()).has_value(); }

std::optional<DraftToken> GrammarGuide::forced_token(Token previous) {
  const std::string_view piece = matcher_.tokens().tokenizer().piece(previous);
  const State before = matcher_.state();
  char last = piece.empty() ? '\0' : piece.back();
  Category category = kForced;
  std::string text;
  while (text.size() < kLongestForcedText && !matcher_.is_match()) {
    const ByteSet bytes = matcher_.next_bytes();
    std::optional<char> next =
        bytes.count() == 1 ? char(bytes.next_from(0)) : only_solid_byte(bytes);
    if (bytes.count() > 1 && bytes.count() <= kMostStructuralBytes && bytes.has(' ')) {
      if (last == ':' || last == ',') next = ' ';
      if (text.empty())
        category = last == ':' ? kAfterColon : last == ',' ? kAfterComma : kMayHaveSpaces;
    }
    if (!next || !matcher_.take(std::string_view(&*next, 1))) break;
    text += last = *next;
  }
  matcher_.go_back(before);
  const std::optional<Token> token = matcher_.tokens().longest_start_of(text);
  if (!token) return std::nullopt;
  if (category == kForced && matcher_.tokens().tokenizer().piece(*token).size() == text.size())
    category = kMayGoOn;
  return DraftToken{*token, category, kChances[category]};
}

}  // namespace puna
