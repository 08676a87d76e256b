#include <algorithm>
#include <utility>

#include "vocabulary.h"

using namespace puna::llama;

namespace {

const llama_vocab& own(const llama_vocab* vocabulary) {
  return required(vocabulary, "the vocabulary");
}

// Gives the count, or its negative if there is no room.
template <class Range, class T>
int32_t copy_out(const Range& values, T* out, int32_t capacity) {
  if (values.size() >= size_t(INT32_MAX)) fail("the result has {} entries", values.size());
  const auto count = int32_t(values.size());
  if (count > capacity) return -count;
  std::ranges::copy(values, array(out, count, "the buffer").begin());
  return count;
}

std::string_view without_spaces(std::string_view piece, int32_t most) {
  for (; most > 0 && piece.starts_with(' '); --most) piece.remove_prefix(1);
  return piece;
}

}  // namespace

LLAMA_GETTER(llama_vocab_type, kNoVocabulary, self.type)
LLAMA_GETTER(llama_vocab_bos, kNoToken, self.bos)
LLAMA_GETTER(llama_vocab_eos, kNoToken, self.eos)
LLAMA_GETTER(llama_vocab_eot, kNoToken, self.end_of_turn)
LLAMA_GETTER(llama_vocab_sep, kNoToken, self.separator)
LLAMA_GETTER(llama_vocab_nl, kNoToken, self.newline())
LLAMA_GETTER(llama_vocab_pad, kNoToken, self.padding)
LLAMA_GETTER(llama_vocab_mask, kNoToken, self.mask)
LLAMA_GETTER(llama_vocab_fim_pre, kNoToken, self.infill_prefix)
LLAMA_GETTER(llama_vocab_fim_suf, kNoToken, self.infill_suffix)
LLAMA_GETTER(llama_vocab_fim_mid, kNoToken, self.infill_middle)
LLAMA_GETTER(llama_vocab_fim_pad, kNoToken, self.infill_pad)
LLAMA_GETTER(llama_vocab_fim_rep, kNoToken, self.infill_repo)
LLAMA_GETTER(llama_vocab_fim_sep, kNoToken, self.infill_separator)
LLAMA_GETTER(llama_vocab_get_add_bos, false, self.adds_bos)
LLAMA_GETTER(llama_vocab_get_add_eos, false, self.adds_eos)
LLAMA_GETTER(llama_vocab_get_add_sep, false, self.adds_separator)
LLAMA_GETTER(llama_vocab_n_tokens, 0, self.model->info.vocabulary)

const char* llama_vocab_get_text(const llama_vocab* vocabulary, llama_token token) {
  return guarded("", [&] { return own(vocabulary).entry(token).text.c_str(); });
}

float llama_vocab_get_score(const llama_vocab* vocabulary, llama_token token) {
  return guarded(0, [&] { return own(vocabulary).entry(token).score; });
}

llama_token_attr llama_vocab_get_attr(const llama_vocab* vocabulary, llama_token token) {
  return guarded({}, [&] { return llama_token_attr(own(vocabulary).entry(token).attributes); });
}

bool llama_vocab_is_control(const llama_vocab* vocabulary, llama_token token) {
  return guarded(false,
                 [&] { return (own(vocabulary).entry(token).attributes & kControlToken) != 0; });
}

bool llama_vocab_is_eog(const llama_vocab* vocabulary, llama_token token) {
  return guarded(false,
                 [&] { return token != kNoToken && own(vocabulary).piece(token).ends_reply; });
}

const llama_token* llama_vocab_get_suppress_tokens(const llama_vocab* vocabulary, int32_t* count) {
  if (count != nullptr) *count = vocabulary != nullptr ? int32_t(vocabulary->suppressed.size()) : 0;
  return guarded(nullptr, [&] { return own(vocabulary).suppressed.data(); });
}

int32_t llama_tokenize(const llama_vocab* vocabulary, const char* text, int32_t size,
                       llama_token* tokens, int32_t capacity, bool adds_ends, bool special) {
  return guarded(INT32_MIN, [&] {
    const std::span<const char> bytes = array(text, size, "the text");
    return copy_out(own(vocabulary).tokenize({bytes.data(), bytes.size()}, adds_ends, special),
                    tokens, capacity);
  });
}

int32_t llama_token_to_piece(const llama_vocab* vocabulary, llama_token token, char* buffer,
                             int32_t capacity, int32_t spaces_to_strip, bool special) {
  return guarded(0, [&] {
    const std::string_view piece = own(vocabulary).piece(token).shown(special);
    return copy_out(without_spaces(piece, spaces_to_strip), buffer, capacity);
  });
}

int32_t llama_detokenize(const llama_vocab* vocabulary, const llama_token* tokens, int32_t count,
                         char* buffer, int32_t capacity, bool removes_ends, bool special) {
  return guarded(0, [&] {
    const llama_vocab& from = own(vocabulary);
    std::span<const llama_token> rest = array(tokens, count, "the list of tokens");
    bool strips = from.model->has(PUNA_MODEL_ADDS_SPACE) && from.type != kWordPiece;
    if (removes_ends && from.adds_bos && !rest.empty() && rest.front() == from.bos) {
      rest = rest.subspan(1);
      strips = false;
    }
    if (removes_ends && from.adds_eos && !rest.empty() && rest.back() == from.eos)
      rest = rest.first(rest.size() - 1);
    std::string text;
    for (const llama_token token : rest)
      text +=
          without_spaces(from.piece(token).shown(special), std::exchange(strips, false) ? 1 : 0);
    return copy_out(text, buffer, capacity);
  });
}
