#pragma once

#include <span>
#include <string>

#include "text/tokenizer/patterns/pattern.h"

namespace puna {

// The text between two added tokens, on its way through the normalizer.
struct Passage {
  std::string bytes;
  // Empty, or a flag for each byte: whether a request wrote it, or what it was made from.
  std::string from_request;
  // Whether it still begins with the first character of the whole text.
  bool starts_text = false;
};

struct NormalizerStep {
  enum class Kind {
    nfc,
    nfd,
    nfkc,
    nfkd,
    lowercase,
    prepend,
    replace,
    surround,
    strip_left,
    strip_right,
    charsmap
  };

  Kind kind;
  std::string text;  // what `prepend`, `replace` and `surround` write, or the rules of `charsmap`
  Pattern pattern;   // what `replace` and `surround` look for
};

void normalize(std::span<const NormalizerStep> steps, Passage& passage);

}  // namespace puna
