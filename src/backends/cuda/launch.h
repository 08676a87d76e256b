#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The few types that the host, the driver and the kernels share.
namespace puna::cuda {

inline constexpr int kWarp = 32;

// An address in a GPU's memory. It is a number, so that no host pointer can take its place.
using Address = uintptr_t;

template <class T>
struct Pointer {
  Address address = 0;

  constexpr explicit operator bool() const { return address != 0; }
  constexpr Pointer operator+(size_t count) const { return {address + count * sizeof(T)}; }
};

// A thread moves these in one instruction.
template <int kCount>
struct alignas(4 * kCount) Words {
  uint32_t all[kCount];

  constexpr uint32_t& operator[](int index) { return all[index]; }
  constexpr uint32_t operator[](int index) const { return all[index]; }
};

enum class Kernel { narrow_matmul, wide_matmul, rows, attention, scan, primitives };
using KernelAddress = void (*)();

// These are for the driver. `layout` tells the matmul kernels apart.
KernelAddress find_kernel(Kernel kernel, int layout);
KernelAddress find_narrow_matmul(int layout);
KernelAddress find_wide_matmul(int layout);

}  // namespace puna::cuda
