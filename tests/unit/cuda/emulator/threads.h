#pragma once

#include <functional>

// A GPU's threads as fibers. Blocks, warps and lanes run in shuffled order, and a warp goes as far
// as it can before the next one starts, so a kernel that lacks a barrier gives wrong results.
namespace puna::cuda::emulator {

struct Position {
  int thread;
  int threads;
  int block;
  int blocks;
};
extern Position position;

void run_grid(int blocks, int threads, const std::function<void()>& kernel);

void wait_for_block();

// Once every lane of the warp has come with the same `resolve`, that is called with their operands.
using Resolve = void (*)(void* const* operands);
void wait_for_warp(Resolve resolve, void* operands);

}  // namespace puna::cuda::emulator
