#include "cuda/emulator/primitives.h"

#include <cstring>
#include <vector>

#include "cuda/emulator/emulator.h"

namespace puna::cuda {
namespace {

template <class Operands, void (*kResolve)(Operands* const* lanes)>
void with_warp(Operands& own) {
  emulator::wait_for_warp(
      [](void* const* all) {
        Operands* lanes[kWarp];
        for (int i = 0; i < kWarp; ++i) lanes[i] = static_cast<Operands*>(all[i]);
        kResolve(lanes);
      },
      &own);
}

struct Shuffle {
  uint32_t value;
  int lane;
  uint32_t result = 0;
};
void resolve_shuffle(Shuffle* const* lanes) {
  for (int i = 0; i < kWarp; ++i) lanes[i]->result = lanes[lanes[i]->lane % kWarp]->value;
}

struct Squares {
  const Words<4>* row;
  bool is_transposed;
  Words<4> result = {};
};
void resolve_squares(Squares* const* lanes) {
  uint16_t halves[4][8][8];
  for (int i = 0; i < kWarp; ++i) {
    const Words<4> row = *lanes[i]->row;
    std::memcpy(halves[i / 8][i % 8], &row, sizeof row);
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    const int quad = lane / 4;
    const int first = lane % 4 * 2;
    for (int i = 0; i < 4; ++i) {
      lanes[lane]->result[i] =
          lanes[lane]->is_transposed
              ? halves[i][first][quad] | uint32_t{halves[i][first + 1][quad]} << 16
              : halves[i][quad][first] | uint32_t{halves[i][quad][first + 1]} << 16;
    }
  }
}

template <class Sum>
struct Product {
  Sum* sums;
  Words<4> a;
  Words<2> b;
};
template <class Sum>
__attribute__((no_sanitize("address", "undefined"))) void resolve_product(
    Product<Sum>* const* lanes) {
  constexpr int kInWord = std::is_same_v<Sum, int> ? 4 : 2;
  Sum rows[16][8 * kInWord];
  Sum columns[8 * kInWord][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 2 * kInWord; ++i) {
      const auto element = [&](uint32_t word) {
        word >>= i % kInWord * (32 / kInWord);
        return kInWord == 4 ? Sum(int8_t(word)) : Sum(widen_half(word));
      };
      const int part = i / kInWord;
      const int k = (4 * part + lane % 4) * kInWord + i % kInWord;
      rows[lane / 4][k] = element(lanes[lane]->a.all[2 * part]);
      rows[lane / 4 + 8][k] = element(lanes[lane]->a.all[2 * part + 1]);
      columns[k][lane / 4] = element(lanes[lane]->b.all[part]);
    }
  }
  for (int row = 0; row < 16; ++row) {
    Sum sums[8] = {};
    for (int k = 0; k < 8 * kInWord - (emulator::has_faulty_products ? 1 : 0); ++k) {
      for (int column = 0; column < 8; ++column) sums[column] += rows[row][k] * columns[k][column];
    }
    for (int column = 0; column < 8; ++column) {
      lanes[row % 8 * 4 + column / 2]->sums[row / 8 * 2 + column % 2] += sums[column];
    }
  }
}

std::vector<std::pair<Words<4>*, const Words<4>*>> copies_under_way[1024];

const std::vector<float> kHalves = [] {
  std::vector<float> all(1 << 16);
  for (size_t i = 0; i < all.size(); ++i) all[i] = widen(Half(i));
  return all;
}();

}  // namespace

uint32_t shuffle(uint32_t value, int lane) {
  Shuffle own{value, lane};
  with_warp<Shuffle, resolve_shuffle>(own);
  return own.result;
}

uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= uint32_t(uint8_t((uint64_t{high} << 32 | low) >> (choices >> 4 * i & 7) * 8))
              << 8 * i;
  }
  return result;
}

int dot_bytes(uint32_t a, uint32_t b, int sum) {
  for (int i = 0; i < 32; i += 8) sum += int8_t(a >> i) * int8_t(b >> i);
  return sum;
}

float widen_half(uint32_t low_bits) { return kHalves[low_bits & 0xFFFF]; }

uint32_t pack_halves(float low, float high) {
  return uint32_t(to_half(low)) | uint32_t(to_half(high)) << 16;
}

// Reading the two ends lets the sanitizers check the range and its alignment.
void prefetch(const uint32_t* words, int count) {
  for (const uint32_t* four : {words, words + count - 4}) {
    [[maybe_unused]] const volatile uint32_t word = (*reinterpret_cast<const Words<4>*>(four))[0];
  }
}

// Until the thread waits, the target holds NaNs.
void start_copy(Words<4>* to, const Words<4>* from) {
  *to = {{~0U, ~0U, ~0U, ~0U}};
  copies_under_way[thread_index()].emplace_back(to, from);
}

void wait_for_copies() {
  for (const auto& [to, from] : copies_under_way[thread_index()]) *to = *from;
  copies_under_way[thread_index()].clear();
}

Words<4> load_squares(const Words<4>* row, bool is_transposed) {
  Squares own{row, is_transposed};
  with_warp<Squares, resolve_squares>(own);
  return own.result;
}

void multiply_bytes(int (&sums)[4], Words<4> a, Words<2> b) {
  Product<int> own{sums, a, b};
  with_warp<Product<int>, resolve_product<int>>(own);
}

void multiply_halves(float (&sums)[4], Words<4> a, Words<2> b) {
  Product<float> own{sums, a, b};
  with_warp<Product<float>, resolve_product<float>>(own);
}

}  // namespace puna::cuda
