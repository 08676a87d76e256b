#include "runtime/split/part.h"

#include <numeric>

namespace puna::split {

size_t Part::result_size(const Run& run, const Step& step) const {
  return size_t(step.rows(run.stage == Run::Stage::tokens ? Rows::tokens : Rows::outputs)) *
         plan_.plan.result_width(run.role);
}

bool Part::run(const Run& run, const Step& step, const float* carried, std::span<float> result) {
  Step own{.role = run.role,
           .cancel = step.cancel,
           .saved = step.saved == nullptr ? nullptr : step.saved + run.saved_at};
  const Rows rows = run.stage == Run::Stage::outputs ? Rows::outputs : Rows::tokens;
  for (int row = 0; row < step.rows(rows); ++row) {
    TokenInput& token = own.tokens.emplace_back(step.token(rows, row));
    if (run.carried_width > 0) token.carried = carried + size_t(row) * run.carried_width;
  }
  if (own.tokens.empty()) return true;
  if (rows == Rows::tokens) own.sequences = step.sequences;
  if (run.stage == Run::Stage::selection) {
    own.outputs = step.outputs;
  } else if (!result.empty()) {
    own.outputs.resize(own.tokens.size());
    std::iota(own.outputs.begin(), own.outputs.end(), 0);
  }
  const bool is_whole = backend_->run(own, result);
  for (const SequenceRows& sequence : own.sequences) note_pages(sequence);
  return is_whole;
}

void Part::note_pages(const SequenceRows& sequence) {
  for (size_t i = 0; i < plan_.shares.size(); ++i) {
    if (plan_.shares[i].empty()) continue;
    for (const PageId page : sequence.written_pages(plan_.plan, i)) pages_.at(page).is_here = true;
  }
}

void Part::assign_page(PageId page, int stream) {
  if (size_t(page) >= pages_.size()) pages_.resize(size_t(page) + 1);
  discard_page(page);
  pages_[page].stream = stream;
  backend_->pages().assign_page(page, stream);
}

void Part::copy_page(PageId from, PageId to) {
  if (!pages_.at(from).is_here) return;
  backend_->pages().copy_page(from, to);
  pages_.at(to).is_here = true;
}

void Part::read_page(PageId page, std::span<uint8_t> out) const {
  const auto [stream, is_here] = pages_.at(page);
  // A short read, as of an MTP head's state, should not cost the whole page.
  std::vector<Share> wanted;
  size_t size = 0;
  for (const Share& share : plan_.shares[stream]) {
    if (!share.is_source || share.whole_offset >= out.size()) continue;
    wanted.push_back(share);
    size = std::max(size, share.is_plain ? share.own_offset + share.size
                                         : plan_.plan.streams[stream].page_bytes);
  }
  std::vector<uint8_t> own(size);
  if (is_here && size > 0) backend_->pages().read_page(page, own);
  if (!std::ranges::all_of(wanted, &Share::is_plain)) {
    backend_->convert_page(stream, own, Backend::Layout::portable);
  }
  for (const Share& share : wanted) {
    std::copy_n(&own[share.own_offset], std::min(share.size, out.size() - share.whole_offset),
                &out[share.whole_offset]);
  }
}

void Part::write_page(PageId page, Bytes bytes) {
  auto& [stream, is_here] = pages_.at(page);
  std::vector<uint8_t> own(plan_.plan.streams[stream].page_bytes);
  if (own.empty()) return;
  for (const Share& share : plan_.shares[stream]) {
    std::copy_n(&bytes[share.whole_offset], share.size, &own[share.own_offset]);
  }
  backend_->convert_page(stream, own, Backend::Layout::own);
  backend_->pages().write_page(page, own);
  is_here = true;
}

void Part::discard_page(PageId page) noexcept {
  backend_->pages().discard_page(page);
  if (size_t(page) < pages_.size()) pages_[page].is_here = false;
}

}  // namespace puna::split
