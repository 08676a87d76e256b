#include "quantize/dense.h"

#include <cmath>
#include <numeric>

#include "backends/cpu/isa.h"
#include "backends/cpu/kernels.h"

namespace puna {
namespace {

using cpu::kPanelRows;

constexpr int kBlockRows = 192;  // of `a`, which stay in L2 while the panels pass
constexpr int kPanelsOfItem = 8;
constexpr int kFactorColumns = 128;

const cpu::Family* float_kernels() {
  const cpu::Kernels* kernels = cpu::choose_isa().kernels;
  return kernels == nullptr ? nullptr : &kernels->family(kF32);
}

// Forward substitution of `row` against the factored diagonal block. `columns` is its transpose.
void solve_row(const Matrix& block, const float* columns, float* row, int count) {
  for (int i = 0; i < count; ++i) {
    const float solved = row[i] /= block.row(i)[i];
    const float* column = columns + size_t(i) * block.width;
    for (int j = i + 1; j < count; ++j) row[j] -= solved * column[j];
  }
}

}  // namespace

Dense::Dense(ThreadPool& threads) : threads_(threads), kernels_(float_kernels()) {}

void Dense::add_products(const Matrix& out, const Matrix& a, const Matrix& b) {
  add([&](int row) { return out.row(row); }, 1, a, b, Part::whole);
}

void Dense::add_to_triangle(std::span<float> triangle, const Matrix& a) {
  add([&](int row) { return &triangle[triangle_size(row)]; }, 1, a, a, Part::lower);
}

void Dense::add(const std::function<float*(int row)>& out, float factor, const Matrix& a,
                const Matrix& b, Part part) {
  const auto width_of = [&](int row) { return part == Part::lower ? row + 1 : b.rows; };
  const int depth = a.width;
  if (kernels_ == nullptr) {
    return threads_.run(a.rows, [&](int i, int /*thread*/) {
      for (int j = 0; j < width_of(i); ++j) {
        float sum = 0;
        for (int k = 0; k < depth; ++k) sum = std::fma(a.row(i)[k], b.row(j)[k], sum);
        out(i)[j] += factor * sum;
      }
    });
  }
  const cpu::Family& family = *kernels_;
  auto* const rows = rows_.reserve<uint8_t>(a.rows * family.token_bytes(depth));
  const auto rows_from = [&](int first, int count) {
    return family.tokens_in(rows, a.rows, first, count);
  };
  const int panel_count = divide_up(b.rows, kPanelRows);
  const size_t panel_bytes = family.panel_bytes(depth);
  auto* const panels = panels_.reserve<uint8_t>(panel_count * panel_bytes);
  threads_.run(a.rows, [&](int i, int /*thread*/) {
    const float* row = a.row(i);
    family.prepare(&row, depth, rows_from(i, 1));
  });
  threads_.run(panel_count, [&](int panel, int /*thread*/) {
    for (int i = 0; i < kPanelRows; ++i) {
      const float* row = b.row(std::min(panel * kPanelRows + i, b.rows - 1));
      family.pack(kF32, reinterpret_cast<const uint8_t*>(row), i, 1, depth,
                  panels + panel * panel_bytes);
    }
  });
  const int across = divide_up(panel_count, kPanelsOfItem);
  threads_.run(divide_up(a.rows, kBlockRows) * across, [&](int item, int /*thread*/) {
    const int first = item / across * kBlockRows;
    const int count = std::min(kBlockRows, a.rows - first);
    const int end =
        std::min(width_of(first + count - 1), (item % across + 1) * kPanelsOfItem * kPanelRows);
    float* starts[kBlockRows];
    for (int i = 0; i < count; ++i) starts[i] = out(first + i);
    alignas(64) float sums[kBlockRows][kPanelRows];
    for (int column = item % across * kPanelsOfItem * kPanelRows; column < end;
         column += kPanelRows) {
      family.multiply(panels + column / kPanelRows * panel_bytes, depth, rows_from(first, count),
                      sums[0], nullptr);
      for (int i = 0; i < count; ++i) {
        const int width = std::min(kPanelRows, width_of(first + i) - column);
        for (int j = 0; j < width; ++j) starts[i][column + j] += factor * sums[i][j];
      }
    }
  });
}

bool Dense::factorise(const Matrix& square) {
  for (int first = 0; first < square.rows; first += kFactorColumns) {
    const int width = std::min(kFactorColumns, square.rows - first);
    const Matrix block = square.part(first, width, first, width);
    std::vector<float> columns(size_t(width) * width);
    for (int i = 0; i < width; ++i) {
      float* row = block.row(i);
      solve_row(block, columns.data(), row, i);
      const double rest = row[i] - std::inner_product(row, row + i, row, 0.0);
      if (!(rest > 0)) return false;
      row[i] = float(std::sqrt(rest));
      for (int j = 0; j < i; ++j) columns[size_t(j) * width + i] = row[j];
    }
    const int next = first + width;
    if (next == square.rows) break;
    const Matrix below = square.part(next, square.rows - next, first, width);
    threads_.run(below.rows, [&](int i, int /*thread*/) {
      solve_row(block, columns.data(), below.row(i), width);
    });
    add([&](int row) { return square.row(next + row) + next; }, -1, below, below, Part::lower);
  }
  return true;
}

}  // namespace puna
