#pragma once

#include <atomic>
#include <span>

#include "base/page.h"
#include "base/token.h"
#include "plan/plan.h"

namespace puna {

// Consecutive rows of a step that continue one sequence.
struct SequenceRows {
  int first_row = 0;
  int rows = 0;
  int first_cell = 0;
  std::span<const PageId> pages;  // covers every cell up to the last row's
};

// All that changes from one run of a plan to the next.
struct Step {
  std::vector<Token> tokens;
  std::vector<int> positions;
  std::vector<SequenceRows> sequences;
  std::vector<int> outputs;  // the rows whose result is wanted
  const std::atomic<bool>* cancel = nullptr;

  int rows(Rows domain) const {
    return int(domain == Rows::tokens ? tokens.size() : outputs.size());
  }
  bool is_cancelled() const { return cancel != nullptr && *cancel; }
};

// Runs one plan, and holds its pages. A page takes memory from its first use.
class Backend {
 public:
  virtual ~Backend() = default;

  // Writes a row of `result` for each wanted output. False if the step was cancelled part way.
  virtual bool run(const Step& step, std::span<float> result) = 0;
  virtual void copy_page(PageId from, PageId to) = 0;
};

// The memory of one page of half-precision keys and values, with each head's values padded to whole
// vectors.
size_t page_bytes(const Plan& plan);
size_t head_page_elements(const CacheShape& shape);
int padded_value_width(const CacheShape& shape);

}  // namespace puna
