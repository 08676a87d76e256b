#include "plan/host_memory.h"

#include <algorithm>

#include "base/error.h"

namespace puna {

void Arena::begin(const Step& step, std::span<float> result) {
  PUNA_ASSERT(step.outputs.size() <= step.tokens.size());
  PUNA_ASSERT(result.size() == step.outputs.size() * plan_.result_width(step.role));
  step_ = &step;
  values_ = memory_.reserve<float>(plan_.arena_stride * step.tokens.size());
  result_id_ = plan_.entries.at(step.role).result;
  result_ = result.data();
  saved_columns_ = 0;
}

void Arena::save_inputs(const Op& op) {
  if (step_->saved == nullptr || !changes_state(op.kind)) return;
  const size_t stride = plan_.entries.at(Role::replay).embedding_width;
  for (const ValueId input : op.inputs) {
    const Matrix values = (*this)[input];
    for (int row = 0; row < values.rows; ++row)
      std::ranges::copy(values[row], step_->saved + row * stride + saved_columns_);
    saved_columns_ += values.width;
  }
}

Matrix Arena::operator[](ValueId value) const {
  const ValueLayout& layout = plan_.values[value];
  if (layout.owner != kNoValue) {
    const Matrix whole = (*this)[layout.owner];
    return whole.part(0, whole.rows, int(layout.offset), layout.width);
  }
  const int rows = step_->rows(layout.rows);
  if (value == result_id_) return {result_, rows, layout.width, size_t(layout.width)};
  return {values_ + layout.offset, rows, layout.width, plan_.arena_stride};
}

void PageStore::provide(PageId page, size_t bytes) {
  if (size_t(page) >= pages_.size()) pages_.resize(size_t(page) + 1);
  if (pages_[page].size() == 0) pages_[page] = Mapping::allocate(bytes);
}

void PageStore::begin(const Step& step) {
  for (const SequenceRows& sequence : step.sequences) {
    for (size_t i = 0; i < plan_.streams.size(); ++i) {
      const StreamShape& stream = plan_.streams[i];
      for (const PageId page : sequence.written_pages(plan_, i)) {
        provide(page, stream.page_bytes);
        if (stream.is_state && step.starts_anew(sequence))
          std::fill_n(pages_[page].data(), stream.page_bytes, 0);
      }
    }
  }
}

void PageStore::read_page(PageId page, std::span<uint8_t> out) const {
  std::copy_n(pages_.at(page).data(), out.size(), out.data());
}

void PageStore::write_page(PageId page, Bytes bytes) {
  provide(page, bytes.size());
  std::ranges::copy(bytes, pages_[page].data());
}

void PageStore::discard_page(PageId page) noexcept {
  if (size_t(page) < pages_.size()) pages_[page] = {};
}

}  // namespace puna
