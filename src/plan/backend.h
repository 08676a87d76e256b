#pragma once

#include <algorithm>
#include <span>

#include "plan/plan.h"

namespace puna {

struct CellRange {
  int begin = 0;
  int end = 0;

  bool empty() const { return begin >= end; }
};

// Consecutive rows of a step that continue one sequence.
struct SequenceRows {
  int first_row = 0;
  int rows = 0;
  int first_cell = 0;
  std::span<const std::vector<PageId>> pages = {};  // by stream, up to the last row's cell
  int prefix_cells = 0;

  CellRange visible(const Attend& op, int window, int cell) const {
    if (op.sees == Attend::Sees::prefix) return {0, prefix_cells};
    if (op.sees == Attend::Sees::all) return {0, first_cell + rows};
    return {std::max(prefix_cells, window > 0 ? cell - window + 1 : 0), cell + 1};
  }
};

// All that changes from one run of a plan to the next.
struct Step {
  Role role = Role::main;
  std::vector<TokenInput> tokens = {};
  std::vector<SequenceRows> sequences = {};
  std::vector<int> outputs = {};      // the rows whose result is wanted
  std::function<bool()> cancel = {};  // asked between ops, on the calling thread
  // If it is not null, it gets a row for each token: the embedding that the replay entry takes.
  float* saved = nullptr;

  // Only the first run of an entry does, since the others go on with the same step.
  bool clears_new_slots() const { return role == named_role(role); }
  int rows(Rows domain) const {
    return int(domain == Rows::tokens ? tokens.size() : outputs.size());
  }
  const TokenInput& token(Rows domain, int row) const {
    return tokens[domain == Rows::tokens ? row : outputs[row]];
  }
  bool is_cancelled() const { return cancel && cancel(); }
};

// Runs one plan, and holds its pages. A page takes memory from its first use. A sequence's slot
// counts as zero at cell 0.
class Backend {
 public:
  virtual ~Backend() = default;

  // Writes a row of `result` for each wanted output. False if the step was cancelled part way,
  // which leaves its slots unusable.
  virtual bool run(const Step& step, std::span<float> result) = 0;
  virtual PageMemory& pages() = 0;

  // How many steps it can work on at once.
  virtual int stages() const { return 1; }
  // As `run`, but `result` may be written as late as in the step's `finish`. All else that is asked
  // afterwards happens as if the step had ended.
  virtual bool start(const Step& step, std::span<float> result) { return run(step, result); }
  // Waits for the oldest step that was started, and not cancelled.
  virtual void finish() {}

  // Between a page's bytes as they are kept, and as the reference back end would keep them.
  enum class Layout { own, portable };
  virtual void convert_page(int /*stream*/, std::span<uint8_t> /*page*/, Layout /*to*/) const {}
};

}  // namespace puna
