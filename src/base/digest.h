#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/memory.h"

namespace puna {

// A fast 128-bit hash, the same in every release. It is no defence against a forger.
using Digest = std::array<uint64_t, 2>;

// Hashes `bytes`, chained to the digest of whatever came `before`.
Digest digest_of(Bytes bytes, const Digest& before = {});

template <class T>
Digest digest_of(std::span<const T> values, const Digest& before = {}) {
  return digest_of(Bytes(reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()),
                   before);
}

inline Digest digest_of(std::string_view text, const Digest& before = {}) {
  return digest_of(std::span<const char>(text), before);
}

std::string to_hex(const Digest& digest);

}  // namespace puna
