#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/words.h"

namespace puna {

// While it lives, this thread's encoding finds no word that others have cached, and leaves none for
// them. A server holds one for each request, or a client could time which texts others have sent.
class PrivateWords {
 public:
  PrivateWords();
  PrivateWords(const PrivateWords&) = delete;
  PrivateWords& operator=(const PrivateWords&) = delete;
  ~PrivateWords();

 private:
  uint64_t outer_;
};

// The ids of the words that were seen before, for one thread at a time. It takes at most 8 MiB, and
// forgets all its words when it is full.
class WordCache {
 public:
  // Appends a word's ids to the output. Returns false if they must not be cached. It may use
  // the cache itself.
  using Encode = std::function<bool(std::string_view word)>;

  // Call it before each text. It makes room for the words that a text of this size is likely to
  // have.
  void expect(size_t text_bytes);
  // Appends the ids of `words` to `out`. Each `variant`, from 0 to 15, has ids of its own.
  void append(const Words& words, unsigned variant, const Encode& encode, std::vector<Token>& out);

 private:
  static constexpr size_t kMaxShortBytes = 15;
  static constexpr size_t kInlineIds = 3;

  // A short word's bytes, or a long word's hash and size. The top byte holds the variant and a
  // short word's size. It is all zero in an empty slot.
  struct Key {
    uint64_t low;
    uint64_t high;

    bool operator==(const Key& other) const {
      return ((low ^ other.low) | (high ^ other.high)) == 0;
    }
  };
  struct alignas(32) Slot {
    Key key;
    // The ids of a short word that has few. Otherwise ids[0] is an offset in `spilled_`, where the
    // ids lie, and after them a long word's bytes.
    std::array<Token, kInlineIds> ids{};
    uint16_t inline_count = 0;
    uint16_t spilled_count = 0;
  };

  static Key short_key(std::string_view text, size_t begin, size_t size, unsigned variant);
  size_t home_of(Key key) const;
  Slot* locate(Key key);
  void append_other(std::string_view word, Key key, const Encode& encode, std::vector<Token>& out);
  void store(Key key, std::string_view word, std::span<const Token> ids);
  void resize(size_t slots);

  std::vector<Slot> slots_;  // a power of two, at most half full
  int shift_ = 0;            // takes a hash to a slot
  size_t size_ = 0;
  std::vector<Token> spilled_;
  uint64_t scope_ = 0;  // the PrivateWords that the words belong to; 0 for none
};

}  // namespace puna
