#include <cmath>
#include <map>
#include <random>

#include "backends/cuda/arguments.h"
#include "backends/cuda/cuda.h"

namespace puna::cuda {
namespace {

using Lanes = std::array<PrimitiveArguments::Lane, kWarp>;
using Results = std::array<PrimitiveArguments::Results, kWarp>;

double byte_of(uint32_t word, int index) { return int8_t(word >> 8 * index); }
double half_of(uint32_t word, int index) { return widen(Half(word >> 16 * index)); }

// Sum `index` of a lane, where a word holds `count` elements.
double product(const Lanes& lanes, int lane, int index, int count,
               double (*element)(uint32_t, int)) {
  const int column = lane % 4 * 2 + index % 2;
  double sum = index + 1;
  for (int k = 0; k < 8 * count; ++k) {
    const int member = k / count % 4;
    const int part = k / (4 * count);
    sum += element(lanes[lane / 4 * 4 + member].a[2 * part + index / 2], k % count) *
           element(lanes[4 * column + member].b[part], k % count);
  }
  return sum;
}

Results run(const Gpu& gpu, const Lanes& lanes) {
  const std::unique_ptr<Queue> queue = open_queue(gpu);
  Results results;
  const Buffer buffer(gpu, *queue, sizeof lanes + sizeof results, "a test");
  const PrimitiveArguments arguments{{buffer.address()}, {buffer.address() + sizeof lanes}};
  const Launch launch = make_launch(Kernel::primitives, 1, kWarp, arguments);
  const std::unique_ptr<Graph> graph = queue->record({&launch, 1});
  queue->upload(buffer.address(), lanes.data(), sizeof lanes);
  graph->start();
  queue->download(results.data(), arguments.results.address, sizeof results);
  return results;
}

}  // namespace

std::vector<std::pair<std::string, bool>> check_primitives(const Gpu& gpu, uint64_t seed) {
  std::mt19937_64 random(seed);
  Lanes lanes;
  for (auto& [a, b] : lanes) {
    for (int i = 0; i < 4; ++i) {
      // As halves, they are below 2.
      a[i] = uint32_t(random()) & 0xBFFFBFFF;
      b[i] = uint32_t(random()) & 0xBFFFBFFF;
    }
  }
  const Results results = run(gpu, lanes);

  std::map<std::string, bool> passed;
  const auto expect = [&](const char* name, bool holds) {
    passed.try_emplace(name, true).first->second &= holds;
  };
  for (int lane = 0; lane < kWarp; ++lane) {
    const auto& [a, b] = lanes[lane];
    const PrimitiveArguments::Results& got = results[lane];
    uint32_t permuted = 0;
    double dot = lane;
    for (int i = 0; i < 4; ++i) {
      expect("mma of bytes", int(got.byte_products[i]) == product(lanes, lane, i, 4, byte_of));
      expect("mma of halves", std::abs(std::bit_cast<float>(got.half_products[i]) -
                                       product(lanes, lane, i, 2, half_of)) < 1e-3);
      expect("async copy, ldmatrix", got.squares[i] == lanes[8 * i + lane / 4].a[lane % 4]);
      for (int j = 0; j < 2; ++j) {
        const uint32_t word = lanes[8 * i + lane % 4 * 2 + j].a[lane / 8];
        expect("ldmatrix, transposed", uint16_t(got.transposed_squares[i] >> 16 * j) ==
                                           uint16_t(word >> lane / 4 % 2 * 16));
      }
      const int choice = int(b[3] >> 4 * i & 7);
      permuted |= (a[choice / 4] >> choice % 4 * 8 & 255) << 8 * i;
      dot += byte_of(a[0], i) * byte_of(b[0], i);
    }
    expect("shuffle", got.scalars[0] == lanes[b[2] % kWarp].a[0]);
    expect("byte permutation", got.scalars[1] == permuted);
    expect("dp4a", int(got.scalars[2]) == dot);
    expect("halves", got.scalars[3] == std::rotl(a[0], 16));
  }
  return {passed.begin(), passed.end()};
}

}  // namespace puna::cuda
