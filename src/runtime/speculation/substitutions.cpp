#include "runtime/speculation/substitutions.h"

#include <algorithm>

#include "base/error.h"

namespace puna {
namespace {

constexpr size_t kMostRules = 32;
constexpr int kLongestWord = 8;  // tokens

// Only ASCII counts, since other scripts may have no spaces. Their words end where tokens do.
bool is_word_byte(char byte) {
  return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

bool is_separator(char byte) { return uint8_t(byte) < 0x80 && !is_word_byte(byte); }

bool is_one_word(std::string_view left, std::string_view right) {
  return !left.empty() && !right.empty() && is_word_byte(left.back()) && is_word_byte(right[0]);
}

}  // namespace

bool Substitutions::joins(Token left, Token right) const {
  return is_one_word(tokenizer_.piece(left), tokenizer_.piece(right));
}

std::string Substitutions::text_of(std::span<const Token> tokens, Range range) const {
  std::string text;
  for (int i = range.begin; i < range.end; ++i) text += tokenizer_.piece(tokens[i]);
  return text;
}

void Substitutions::learn(std::span<const Token> tokens, Range source, Range written) {
  // The same tokens stand around both ranges, so the two grow alike, to whole words.
  const auto is_inside_word = [&](int place) {
    return place > 0 && place < std::ssize(tokens) && joins(tokens[place - 1], tokens[place]);
  };
  for (int i = 0; i < kLongestWord && source.begin > 0 &&
                  (is_inside_word(source.begin) || is_inside_word(written.begin));
       ++i, --source.begin, --written.begin) {
  }
  for (int i = 0; i < kLongestWord && written.end < std::ssize(tokens) &&
                  (is_inside_word(source.end) || is_inside_word(written.end));
       ++i, ++source.end, ++written.end) {
  }
  std::string from = text_of(tokens, source);
  std::string to = text_of(tokens, written);
  while (!from.empty() && to.starts_with(from[0]) && is_separator(from[0])) {
    from.erase(0, 1);
    to.erase(0, 1);
  }
  if (from.empty() || to.empty() || from == to) return;

  auto rule = std::ranges::find(rules_, from, &Rule::from);
  if (rule == rules_.end()) {
    rule = rules_.size() < kMostRules ? rules_.emplace(rule)
                                      : std::ranges::min_element(rules_, {}, &Rule::score);
  }
  if (rule->from != from || rule->to != to) *rule = {std::move(from), std::move(to)};
  ++rule->score;
  by_place_.clear();
}

void Substitutions::count(int rule, bool was_made) {
  if ((rules_[rule].score += was_made ? 1 : -1) == 0) by_place_.clear();
}

// Encodes as in the middle of a text, where a tokenizer adds no space. Empty if no tokens fit.
std::vector<Token> Substitutions::encode(const std::string& text) const {
  std::vector<Token> tokens;
  try {
    tokens = tokenizer_.encode("\n" + text, {.add_ends = false});
  } catch (const Error&) {
    return {};  // a text that the tokenizer refuses costs a draft, and fails no reply
  }
  while (!tokens.empty() && text_of(tokens, {0, int(tokens.size())}) != text)
    tokens.erase(tokens.begin());
  return tokens;
}

std::optional<Substitutions::Replacement> Substitutions::apply(int rule,
                                                               std::span<const Token> tokens,
                                                               int place) const {
  const auto& [from, to, score] = rules_[rule];
  std::string text(tokenizer_.piece(tokens[place]));
  const size_t start = text.find(from[0]);
  if (score <= 0 || start == std::string::npos) return std::nullopt;
  int end = place + 1;
  while (text.size() < start + from.size() && end < std::ssize(tokens))
    text += tokenizer_.piece(tokens[end++]);
  if (text.compare(start, from.size(), from) != 0) return std::nullopt;
  const std::string before = text_of(tokens, {place - 1, place}) + text.substr(0, start);
  const std::string after = text.substr(start + from.size()) +
                            text_of(tokens, {end, std::min(end + 1, int(tokens.size()))});
  if (is_one_word(before, from) || is_one_word(from, after)) return std::nullopt;
  std::vector<Token> written = encode(text.replace(start, from.size(), to));
  if (written.empty()) return std::nullopt;
  return Replacement{rule, end - place, std::move(written)};
}

const Substitutions::Replacement* Substitutions::at(std::span<const Token> tokens, int place) {
  if (rules_.empty() || place >= std::ssize(tokens)) return nullptr;
  const auto [entry, is_new] = by_place_.try_emplace(place);
  std::optional<Replacement>& found = entry->second;
  for (int rule = 0; is_new && !found && rule < std::ssize(rules_); ++rule)
    found = apply(rule, tokens, place);
  return found ? &*found : nullptr;
}

}  // namespace puna
