#pragma once

#include <map>

#include "runtime/context/context.h"

// Sequences that a caller numbers, positions and edits itself.
namespace puna::steps {

struct Track {
  Sequence sequence;
  std::vector<int> positions = {};  // ascending, of the cells after an encoder's
};

// None is empty.
using Tracks = std::map<int, Track>;

// Holds new pages until a sequence does.
class NewPages {
 public:
  explicit NewPages(Context& context) : context_(context) {}
  NewPages(const NewPages&) = delete;
  NewPages& operator=(const NewPages&) = delete;
  ~NewPages() {
    for (const PageId page : pages_) context_.pages().release(page);
  }

  PageId take(int stream) {
    PagePool& pool = context_.pages();
    context_.require_room(pool.held_bytes() + pool.streams()[stream].page_bytes);
    pages_.push_back(kNoPage);
    return pages_.back() = pool.take(stream);
  }

 private:
  Context& context_;
  std::vector<PageId> pages_;
};

}  // namespace puna::steps
