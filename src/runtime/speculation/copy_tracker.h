#pragma once

#include "runtime/speculation/drafter.h"
#include "runtime/speculation/substitutions.h"

namespace puna {

inline constexpr int kLongestMatch = 32;  // tokens

// How many of the tokens before `place` are the same as the last ones, up to kLongestMatch.
int match_length(std::span<const Token> tokens, int place);

// Keeps a reply aligned with the earlier passage that it copies, through its edits.
struct CopyTracker {
  // Takes the text's last token. Unless that is a draft token, `words` learns from it.
  void follow(const DraftText& text, Substitutions& words);
  // Tells it that the last `length` tokens match those before `source`.
  void offer(int source, int length);

  // Where the source goes on if the open edit replaces one word.
  int after_edited_word(std::span<const Token> tokens, const Substitutions& words) const;
  // The end of the places where the source may go on after the open edit.
  int last_resumption(std::span<const Token> tokens) const;

  int place = 0;     // of the source's next token; 0 while nothing is copied
  int run = 0;       // how many tokens have been copied
  int replaced = 0;  // how many tokens have been written of the replacement at `place`

  // An edit is open from where the reply leaves its source until it returns.
  struct Edit {
    int source;
    int written;
    int run;  // before it
  };
  std::optional<Edit> edit;

 private:
  bool advance(const DraftText& text, Substitutions& words);
  void resume(const DraftText& text, Substitutions& words);
};

}  // namespace puna
