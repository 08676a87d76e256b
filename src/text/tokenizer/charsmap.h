#pragma once

#include <optional>
#include <string_view>

namespace puna {

// SentencePiece's precompiled normalisation rules: the size of a Darts double-array trie, that
// trie, and the replacements that its leaves point to, each ended by a NUL.
class Charsmap {
 public:
  // `bytes` must outlive this.
  explicit Charsmap(std::string_view bytes);

  // The replacement for the shortest start of `text` that has one.
  std::optional<std::string_view> find(std::string_view text) const;

  // Skips ASCII characters from `at` on that are graphemes of their own, and have no replacement.
  // It stops at the text's last character, if not before.
  size_t skip_plain_ascii(std::string_view text, size_t at) const;

 private:
  std::string_view units_;
  std::string_view replacements_;
};

}  // namespace puna
