#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace puna {

struct ByteSet {
  std::array<uint32_t, 8> words = {};

  bool has(int byte) const { return words[byte / 32] >> byte % 32 & 1; }
  void add(int byte) { words[byte / 32] |= 1u << byte % 32; }
  int count() const {
    int total = 0;
    for (const uint32_t word : words) total += std::popcount(word);
    return total;
  }
  bool operator==(const ByteSet&) const = default;

  ByteSet& operator|=(const ByteSet& other) {
    for (int i = 0; i < 8; ++i) words[i] |= other.words[i];
    return *this;
  }
  ByteSet& operator&=(const ByteSet& other) {
    for (int i = 0; i < 8; ++i) words[i] &= other.words[i];
    return *this;
  }

  // The least member that is at least `byte`, or 256.
  int next_from(int byte) const {
    for (; byte < 256; byte = (byte | 31) + 1) {
      if (const uint32_t rest = words[byte / 32] >> byte % 32) return byte + std::countr_zero(rest);
    }
    return 256;
  }

  // The greatest member that is at most `byte`, or 0.
  int last_to(int byte) const {
    for (; byte >= 0; byte = (byte & ~31) - 1) {
      if (const uint32_t rest = words[byte / 32] << (31 - byte % 32)) {
        return byte - std::countl_zero(rest);
      }
    }
    return 0;
  }

  // The bytes where a run of members starts, or has just ended.
  ByteSet edges() const {
    ByteSet result;
    for (int i = 0; i < 8; ++i) {
      result.words[i] = words[i] ^ (words[i] << 1 | (i > 0 ? words[i - 1] >> 31 : 0));
    }
    return result;
  }
};

// The FIRST set of an expression or a parser state, with the byte classes that it tells apart.
struct FirstSet {
  ByteSet bytes;  // no other byte can come next
  ByteSet cuts;   // the bytes from one cut up to the next all have the same effect

  FirstSet& operator|=(const FirstSet& other) {
    bytes |= other.bytes;
    cuts |= other.cuts;
    return *this;
  }

  // The first byte past the class that `byte` is in.
  int end_of_run(int byte) const { return cuts.next_from(byte + 1); }
};

}  // namespace puna
