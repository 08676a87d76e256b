#include <algorithm>
#include <chrono>

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels.h"

namespace puna::cpu {

double measure_bandwidth(const Kernels& kernels, ThreadPool& pool, size_t size) {
  constexpr size_t kPiece = size_t{4} << 20;
  const auto pieces = int(std::max<size_t>(1, size / kPiece));
  const Mapping memory = Mapping::allocate(pieces * kPiece);
  pool.run(pieces,
           [&](int i, int /*thread*/) { std::fill_n(memory.data() + i * kPiece, kPiece, 1); });
  double best = 0;
  for (int round = 0; round < 8; ++round) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(pieces, [&](int i, int /*thread*/) {
      kernels.read_memory(memory.data() + i * kPiece, kPiece);
    });
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, double(memory.size()) / seconds.count());
  }
  return best;
}

}  // namespace puna::cpu
