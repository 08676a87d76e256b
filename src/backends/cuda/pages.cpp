#include "backends/cuda/pages.h"

#include "base/error.h"

namespace puna::cuda {

Address Pages::provide(PageId page, size_t size) {
  if (size_t(page) >= pages_.size()) pages_.resize(size_t(page) + 1);
  if (pages_[page].size() == 0) pages_[page] = Buffer(gpu_, queue_, size, "cache");
  return pages_[page].address();
}

void Pages::begin(const Step& step) {
  for (const SequenceRows& sequence : step.sequences) {
    for (size_t i = 0; i < plan_.streams.size(); ++i) {
      const StreamShape& stream = plan_.streams[i];
      if (stream.page_bytes == 0) continue;
      for (const PageId page : sequence.written_pages(plan_, i)) {
        const Address address = provide(page, stream.page_bytes);
        if (stream.is_state && step.starts_anew(sequence)) queue_.clear(address, stream.page_bytes);
      }
    }
  }
}

Address Pages::address_of(PageId page) const {
  return size_t(page) < pages_.size() ? pages_[page].address() : 0;
}

void Pages::copy_page(PageId from, PageId to) {
  if (address_of(from) == 0) return;
  const size_t size = pages_[from].size();
  const Address copy = provide(to, size);
  queue_.copy(copy, address_of(from), size);
}

void Pages::read_page(PageId page, std::span<uint8_t> out) const {
  if (out.empty()) return;
  PUNA_ASSERT(out.size() <= pages_.at(page).size());
  queue_.download(out.data(), address_of(page), out.size());
}

void Pages::write_page(PageId page, Bytes bytes) {
  if (!bytes.empty()) queue_.upload(provide(page, bytes.size()), bytes.data(), bytes.size());
}

void Pages::discard_page(PageId page) noexcept {
  if (size_t(page) < pages_.size()) pages_[page] = {};
}

}  // namespace puna::cuda
