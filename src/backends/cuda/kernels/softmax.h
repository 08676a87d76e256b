#pragma once

#include "backends/cuda/kernels/basics.h"

// Attention takes a softmax of each page, and merges the pages in order. One block may do both, or
// many blocks the first and a later kernel the second, with the same bits.
namespace puna::cuda {

struct Cells {
  int begin;
  int end;

  constexpr int first_page() const { return begin / kPageCells; }
  constexpr int end_page() const { return divide_up(end, kPageCells); }
};

PUNA_DEVICE Cells visible_cells(Attend::Sees sees, int window, const Span& span, int cell) {
  if (sees == Attend::Sees::prefix) return {0, span.prefix_cells};
  if (sees == Attend::Sees::all) return {0, span.end_cell};
  return {most(span.prefix_cells, window > 0 ? cell - window + 1 : 0), cell + 1};
}

PUNA_DEVICE float softmax_weight(float score, float highest) {
  return rough_exp2((score - highest) * 1.44269504F);
}

struct Blend {
  float earlier = 1;
  float later = 0;

  PUNA_DEVICE float operator()(float so_far, float added) const {
    return fmaf(so_far, earlier, added * later);
  }
};

struct Softmax {
  float highest = -INFINITY;
  float total = 0;  // 0 if no cell is in view

  PUNA_DEVICE static Softmax start(Pointer<const float> sinks, int head) {
    return sinks ? Softmax{at(sinks)[head], 1} : Softmax{};
  }

  PUNA_DEVICE Blend merge(Softmax page) {
    if (page.total == 0) return {};
    const float merged = most(highest, page.highest);
    const Blend blend{softmax_weight(highest, merged), softmax_weight(page.highest, merged)};
    *this = {merged, blend(total, page.total)};
    return blend;
  }

  // A page out of view can change the sign of a zero, so no zero keeps its sign.
  PUNA_DEVICE float finish(float sum) const { return sum / total + 0.0F; }
};

// Where a page's partial result lies in scratch: its Softmax, and then its sums.
PUNA_DEVICE float* page_part(const StepData& step, int row, int heads, int head, int page,
                             int value_width) {
  return at(step.scratch) +
         ((size_t(row) * heads + head) * step.most_pages + page) * (value_width + 2);
}

}  // namespace puna::cuda
