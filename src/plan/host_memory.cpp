#include "plan/host_memory.h"

#include <algorithm>

#include "base/error.h"

namespace puna {

void Arena::begin(const Step& step, std::span<float> result) {
  PUNA_ASSERT(step.positions.size() == step.tokens.size());
  PUNA_ASSERT(step.outputs.size() <= step.tokens.size());
  PUNA_ASSERT(result.size() == step.outputs.size() * plan_.result_width());
  step_ = &step;
  values_ = memory_.reserve<float>(plan_.arena_floats_per_token * step.tokens.size());
  result_ = result.data();
}

Matrix Arena::operator[](ValueId value) const {
  const ValueLayout& layout = plan_.values[value];
  float* data = value == plan_.result ? result_ : values_ + layout.offset * step_->tokens.size();
  return {data, step_->rows(layout.rows), layout.width, layout.stride};
}

PageStore::PageStore(const Plan& plan) : page_bytes_(page_bytes(plan)) {
  size_t start = 0;
  for (const CacheShape& shape : plan.caches) {
    layers_.push_back({start, head_page_elements(shape)});
    start += shape.heads * head_page_elements(shape);
  }
}

void PageStore::provide(PageId page) {
  if (size_t(page) >= pages_.size()) pages_.resize(size_t(page) + 1);
  if (pages_[page].size() == 0) pages_[page] = Mapping::allocate(page_bytes_);
}

void PageStore::begin(const Step& step) {
  for (const SequenceRows& sequence : step.sequences) {
    PUNA_ASSERT(size_t(sequence.first_cell + sequence.rows) <= sequence.pages.size() * kPageCells);
    for (const PageId page : sequence.pages) provide(page);
  }
}

void PageStore::copy(PageId from, PageId to) {
  provide(to);
  std::copy_n(pages_.at(from).data(), page_bytes_, pages_[to].data());
}

}  // namespace puna
