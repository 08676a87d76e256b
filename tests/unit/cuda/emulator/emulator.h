#pragma once

#include <cstdint>

// What a test can see and change of the emulated GPUs. PUNA_EMULATED_GPUS lists their sizes in
// bytes; without it there are three of 1 GB. Each has two multiprocessors, or
// PUNA_EMULATED_MULTIPROCESSORS.
namespace puna::cuda::emulator {

// Tensor cores then leave out a term. PUNA_EMULATED_FAULT sets it.
extern bool has_faulty_products;

struct Usage {
  uint64_t bytes = 0;  // a test may add to it, as another program would
  uint64_t most_bytes = 0;
  int graphs = 0;  // that were ever recorded
  int launches = 0;
};
Usage& usage_of(int gpu);

}  // namespace puna::cuda::emulator
