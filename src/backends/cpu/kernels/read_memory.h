#pragma once

#include "backends/cpu/kernels/basics.h"

// The probe of the memory's bandwidth. Cores differ in how they keep the most reads in flight.
namespace puna::cpu::PUNA_ISA {

template <size_t kStreams, size_t kAhead, CacheLevel kLevel>
int32_t read_memory(const uint8_t* data, size_t size) {
  const size_t part = size / kStreams;
  I32 seen{};
  for (size_t at = 0; at < part; at += kCacheLine) {
    PUNA_UNROLL
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const uint8_t* line = data + stream * part + at;
      Prefetch{address_of(line) + kAhead}.advance<1, kLevel>();
      PUNA_UNROLL
      for (size_t i = 0; i < kCacheLine; i += sizeof(I32)) seen |= load_as<I32>(line + i);
    }
  }
  return highest_lane(seen);
}

}  // namespace puna::cpu::PUNA_ISA
