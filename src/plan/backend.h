#pragma once

#include <algorithm>
#include <span>

#include "base/error.h"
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
  std::span<const std::vector<PageId>> pages = {};  // each stream's page table, up to the last row
  int prefix_cells = 0;                             // how many of the first cells are an encoder's

  // The pages of a stream that these rows write to.
  std::span<const PageId> written_pages(const Plan& plan, size_t stream) const {
    const bool is_state = plan.streams[stream].is_state;
    const int first = is_state ? 0 : first_cell / kPageCells;
    const int last = is_state ? 0 : (first_cell + rows - 1) / kPageCells;
    PUNA_ASSERT(stream < pages.size() && last < std::ssize(pages[stream]));
    return std::span(pages[stream]).subspan(first, last + 1 - first);
  }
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
  std::function<bool()> cancel = {};  // polled between ops, on the calling thread
  // If not null, gets a row for each token with the inputs of its recurrent ops, for Role::replay.
  float* saved = nullptr;

  // Whether the sequence's recurrent state must be zeroed. When a split plan comes back to a part
  // within one step, the part's later entries must not zero it again.
  bool starts_anew(const SequenceRows& sequence) const {
    return sequence.first_cell == 0 && role == named_role(role);
  }
  int rows(Rows domain) const {
    return int(domain == Rows::tokens ? tokens.size() : outputs.size());
  }
  const TokenInput& token(Rows domain, int row) const {
    return tokens[domain == Rows::tokens ? row : outputs[row]];
  }
  bool is_cancelled() const { return cancel && cancel(); }
};

// Runs one plan, and holds the pages of its KV cache. A page takes memory from its first use. A
// sequence's recurrent state counts as zero at cell 0.
class Backend {
 public:
  virtual ~Backend() = default;

  // Writes a row of `result` for each wanted output. Returns false if the step was cancelled part
  // way, which leaves the recurrent state of its sequences unusable.
  virtual bool run(const Step& step, std::span<float> result) = 0;
  virtual PageMemory& pages() = 0;

  // How many steps can be in flight at once: the stages of a pipeline.
  virtual int stages() const { return 1; }
  // Like `run`, but `result` may be written as late as `finish`. Later calls see the step as
  // complete.
  virtual bool start(const Step& step, std::span<float> result) { return run(step, result); }
  // Waits for the oldest step in flight.
  virtual void finish() {}

  // Converts a page between this back end's own layout and the portable one, the reference's.
  enum class Layout { own, portable };
  virtual void convert_page(int /*stream*/, std::span<uint8_t> /*page*/, Layout /*to*/) const {}
};

}  // namespace puna
