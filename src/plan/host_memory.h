#pragma once

#include "base/os/memory.h"
#include "plan/backend.h"

// Where values and pages live, for the back ends that compute in the host's memory.
namespace puna {

struct Matrix {
  float* data = nullptr;
  int rows = 0;
  int width = 0;
  size_t stride = 0;

  float* row(int index) const { return data + index * stride; }
  std::span<float> operator[](int index) const { return {row(index), size_t(width)}; }
  Matrix part(int first_row, int row_count, int first_column, int columns) const {
    return {row(first_row) + first_column, row_count, columns, stride};
  }
};

// Each token has a row of its own for all values, so threads may take rows through several ops
// without waiting for each other.
class Arena {
 public:
  explicit Arena(const Plan& plan) : plan_(plan) {}

  void begin(const Step& step, std::span<float> result);
  Matrix operator[](ValueId value) const;
  // Copies the inputs of a recurrent op to Step::saved. Call it before each op.
  void save_inputs(const Op& op);

 private:
  const Plan& plan_;
  Scratch memory_;
  const Step* step_ = nullptr;
  float* values_ = nullptr;
  ValueId result_id_ = kNoValue;
  float* result_ = nullptr;
  size_t saved_columns_ = 0;
};

class PageStore final : public PageMemory {
 public:
  explicit PageStore(const Plan& plan) : plan_(plan) {}

  // Gives memory to each page of the step that has none yet, and zeroes the state of new sequences.
  void begin(const Step& step);
  void copy_page(PageId from, PageId to) override { write_page(to, pages_.at(from).bytes()); }
  void read_page(PageId page, std::span<uint8_t> out) const override;
  void write_page(PageId page, Bytes bytes) override;
  void discard_page(PageId page) noexcept override;

  // Where one head's keys start in a page; its values follow. The back end chooses their order.
  uint8_t* head(PageId page, const CacheShape& shape, int head) const {
    return pages_[page].data() + shape.page_offset + head * shape.head_page_bytes();
  }
  float* index_keys(const SequenceRows& sequence, const IndexTopK& op, int page) const {
    return reinterpret_cast<float*>(pages_[sequence.pages[op.stream][page]].data()) +
           op.page_offset;
  }
  float* state(const SequenceRows& sequence) const {
    return reinterpret_cast<float*>(pages_[sequence.pages[plan_.state_stream][0]].data());
  }

 private:
  void provide(PageId page, size_t bytes);

  const Plan& plan_;
  std::vector<Mapping> pages_;
};

}  // namespace puna
