#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/characters.h"

namespace puna {

// A token that is found in the text by its spelling, before the text is cut into words.
struct AddedToken {
  std::string text;
  Token id = 0;
  bool special = false;      // matched in raw text only with EncodeOptions::special
  bool structural = false;   // never matched in the user's part of a chat
  bool chat_only = false;    // matched only in a rendered chat
  bool normalized = false;   // it is found after the normalizer has run
  bool lstrip = false;       // it takes the white space before it
  bool rstrip = false;       // and after it
  bool single_word = false;  // no word character may touch it
};

// Whether an added token is markup, such as <think> or [INST], rather than a word or white space.
bool looks_structural(std::string_view text);

enum class TextKind { plain, with_special_tokens, chat };

// Finds added tokens: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token id;
  };

  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  // `from_request` is empty, or holds a flag for each byte. A match that takes white space may
  // overlap the next one.
  std::vector<Match> find_all(std::string_view text, std::string_view from_request,
                              TextKind kind) const;

 private:
  const AddedToken* longest_at(std::string_view text, std::string_view from_request, size_t at,
                               TextKind kind) const;

  std::vector<AddedToken> tokens_;  // sorted by text, so those with one prefix lie together
  ByteFinder first_bytes_;
  bool are_all_special_ = true;
};

}  // namespace puna
