#include "runtime/steps/portable_page.h"

namespace puna::steps {

PortablePage::PortablePage(Context& context, int stream)
    : context_(context), stream_(stream), bytes_(context.plan().streams[stream].page_bytes) {}

std::span<uint8_t> PortablePage::cell(const CacheShape& shape, int head, int offset) {
  const size_t size = shape.key_bytes() + shape.value_bytes();
  return bytes().subspan(shape.page_offset + head * shape.head_page_bytes() + offset * size, size);
}

void PortablePage::read(PageId page) {
  context_.pages().memory().read_page(page, bytes_);
  context_.backend().convert_page(stream_, bytes_, Backend::Layout::portable);
}

void PortablePage::move_to(PageId page) {
  context_.backend().convert_page(stream_, bytes_, Backend::Layout::own);
  context_.pages().memory().write_page(page, bytes_);
  std::ranges::fill(bytes_, 0);
}

void PortablePage::clear_past(int cells, int index) {
  const Plan& plan = context_.plan();
  for (const CacheShape& shape : plan.caches) {
    for (int head = 0; shape.stream == stream_ && head < shape.heads; ++head) {
      for (int offset = cells - index * kPageCells; offset < kPageCells; ++offset) {
        std::ranges::fill(cell(shape, head, offset), 0);
      }
    }
  }
  for (const Op& op : plan.entries.at(Role::main).ops) {
    const auto* blocks = std::get_if<IndexTopK>(&op.kind);
    if (blocks == nullptr || blocks->stream != stream_) continue;
    const int ended = std::min(cells, (index + 1) * kPageCells) / blocks->block_cells -
                      blocks->first_block(index);
    float* keys = reinterpret_cast<float*>(bytes_.data()) + blocks->page_offset;
    for (int column = 0; column < blocks->key_width; ++column, keys += blocks->page_blocks()) {
      std::fill(keys + ended, keys + blocks->page_blocks(), 0.0F);
    }
  }
}

}  // namespace puna::steps
