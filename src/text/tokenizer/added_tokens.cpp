#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "base/text.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

// Whether the request, and not the template, wrote any of this token's bytes. A leading space does
// not count, since a normalizer may have put it there.
bool request_spells(std::string_view token, std::string_view flags) {
  const size_t space = token.starts_with(kSpaceMark) ? kSpaceMark.size() : leading_space(token);
  const size_t first = space < token.size() ? space : 0;
  return flags.substr(0, token.size()).find(char(true), first) != flags.npos;
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(last_character(text.substr(0, begin)).code)) ||
         (end < text.size() && is_word_character(first_character(text.substr(end)).code));
}

}  // namespace

bool looks_structural(std::string_view text) {
  if (text.empty() || first_character(text).size == text.size()) return false;
  return contains_any(text, {"<", ">", "[", "]", "|", "｜", "◁", "###"});
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::stable_sort(tokens_.begin(), tokens_.end(),
                   [](const AddedToken& a, const AddedToken& b) { return a.text < b.text; });
  for (const AddedToken& token : tokens_) {
    first_bytes_.add(uint8_t(token.text[0]));
    are_all_special_ &= token.special;
  }
}

const AddedToken* AddedTokenFinder::longest_at(std::string_view text, std::string_view from_request,
                                               size_t at, TextKind kind) const {
  const auto allowed = [&](const AddedToken& token) {
    if (kind != TextKind::chat) return !token.chat_only;
    return !token.structural || from_request.empty() ||
           !request_spells(token.text, from_request.substr(at));
  };
  const AddedToken* longest = nullptr;
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (size_t i = 0; first != last && at + i < text.size(); ++i) {
    const auto byte = uint8_t(text[at + i]);
    first = std::partition_point(first, last, [&](auto& t) { return uint8_t(t.text[i]) < byte; });
    last = std::partition_point(first, last, [&](auto& t) { return uint8_t(t.text[i]) == byte; });
    for (; first != last && first->text.size() == i + 1; ++first) {
      if (allowed(*first)) longest = &*first;
    }
  }
  return longest;
}

std::vector<AddedTokenFinder::Match> AddedTokenFinder::find_all(std::string_view text,
                                                                std::string_view from_request,
                                                                TextKind kind) const {
  std::vector<Match> matches;
  if (are_all_special_ && kind == TextKind::plain) return matches;
  size_t taken = 0;
  for (size_t at = 0; (at = first_bytes_.find(text, at)) < text.size();) {
    const AddedToken* token = longest_at(text, from_request, at, kind);
    if (token == nullptr) {
      ++at;
      continue;
    }
    size_t begin = at;
    size_t end = at += token->text.size();
    if (token->special && kind == TextKind::plain) continue;
    if (token->single_word && touches_word(text, begin, end)) continue;
    if (token->lstrip && taken < begin) begin -= trailing_space(text.substr(taken, begin - taken));
    if (token->rstrip) end = end < taken ? taken : end + leading_space(text.substr(end));
    // White space that the last token took leaves nothing for this one.
    if (token->lstrip && end <= taken) continue;
    matches.push_back({begin, end, token->id});
    taken = end;
  }
  return matches;
}

}  // namespace puna
