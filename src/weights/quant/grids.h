#pragma once

#include <cstdint>

namespace puna {

// A codebook. The IQ1 to IQ3 formats store a run of codes as its index in a grid.
struct Grid {
  int span = 0;  // codes in an entry: 4 or 8, or 0 for a coding with no grid
  int index_bits = 0;
  bool has_signs = false;  // signs are stored apart, and become the top bit of each code
  // Byte i of an entry has code i in its low nibble, and code i + 4 in its high one.
  const uint32_t* entries = nullptr;
  // The same in 16 bits: the entry's high half, moved down by 14 bits (eight codes) or by 12
  // (four), fills the gaps in its low half. IQ1's leave out the codes' top bit.
  const uint16_t* short_entries = nullptr;

  constexpr bool operator==(const Grid&) const = default;
};

namespace grid {

template <int kIndexBits>
struct Entries {
  uint32_t all[1 << kIndexBits];
  alignas(64) uint16_t shortened[1 << kIndexBits];
};
extern const Entries<12> kIq1Entries;
extern const Entries<8> kIq2XxsEntries, kIq3XxsEntries;
extern const Entries<9> kIq2XsEntries, kIq3SEntries;
extern const Entries<10> kIq2SEntries;

// In IQ1, an index's top bit is the sign of the 1/8 offset, and is the top bit of all its codes.
inline constexpr Grid kIq1 = {8, 12, false, kIq1Entries.all, kIq1Entries.shortened};
inline constexpr Grid kIq2Xxs = {8, 8, true, kIq2XxsEntries.all, kIq2XxsEntries.shortened};
inline constexpr Grid kIq2Xs = {8, 9, true, kIq2XsEntries.all, kIq2XsEntries.shortened};
inline constexpr Grid kIq2S = {8, 10, true, kIq2SEntries.all, kIq2SEntries.shortened};
inline constexpr Grid kIq3Xxs = {4, 8, true, kIq3XxsEntries.all, kIq3XxsEntries.shortened};
inline constexpr Grid kIq3S = {4, 9, true, kIq3SEntries.all, kIq3SEntries.shortened};

}  // namespace grid
}  // namespace puna
