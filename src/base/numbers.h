#pragma once

#include <cstdint>
#include <cstring>
#include <string>

namespace puna {

template <class T>
constexpr T divide_up(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return divide_up(value, step) * step;
}

// For values in files, which may lie at any address.
template <class T>
T load_unaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store_unaligned(void* address, const T& value) {
  std::memcpy(address, &value, sizeof value);
}

// Such as "1.06 GB", in powers of 1000.
std::string format_bytes(uint64_t bytes);

}  // namespace puna
