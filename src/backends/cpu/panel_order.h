#pragma once

#include <algorithm>

#include "backends/cpu/weights.h"

namespace puna::cpu {

// Numbers the panels of a job's matrices as the pool's items: first those that lie in the first
// NUMA node, matrix by matrix, and then the next node's. Each thread's range is thus in its node.
class PanelOrder {
 public:
  struct Place {
    const PanelMatrix* matrix;
    int index;  // of the matrix
    int panel;
    int left;  // panels from this one on that are consecutive, as items and in memory
  };

  // `matrix_of` takes each number below `count`.
  template <class MatrixOf>
  void assign(int count, const MatrixOf& matrix_of) {
    runs_.clear();
    size_t nodes = 1;
    for (size_t node = 0; node < nodes; ++node) {
      for (int i = 0; i < count; ++i) {
        const PanelMatrix* matrix = matrix_of(i);
        const std::vector<PanelMatrix::Share>& shares = matrix->shares;
        nodes = std::max(nodes, shares.size());
        if (node >= shares.size()) continue;
        runs_.push_back({items() + shares[node].panels(), shares[node].end, matrix, i});
      }
    }
  }

  int items() const { return runs_.empty() ? 0 : runs_.back().end_item; }
  Place operator[](int item) const {
    const Run& run = *std::ranges::upper_bound(runs_, item, {}, &Run::end_item);
    return {run.matrix, run.index, run.end_panel - (run.end_item - item), run.end_item - item};
  }
  // The start of the weights that a thread of the pool reads first. Empty if those are not packed.
  Bytes first_bytes(const ThreadPool& pool, int thread, size_t most) const {
    const int first = pool.first_item(items(), thread);
    const int count = pool.first_item(items(), thread + 1) - first;
    if (count == 0) return {};
    const auto [matrix, index, panel, left] = (*this)[first];
    if (!matrix->is_packed()) return {};
    return {matrix->packed_panel(panel),
            std::min(std::min(count, left) * matrix->panel_bytes, most)};
  }

 private:
  struct Run {
    int end_item;
    int end_panel;
    const PanelMatrix* matrix;
    int index;
  };

  std::vector<Run> runs_;
};

}  // namespace puna::cpu
