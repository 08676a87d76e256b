#pragma once

#include <map>

#include "runtime/context/context.h"

// The step-by-step interface: sequences that the caller numbers, positions and edits, as in
// libllama.
namespace puna::steps {

// A sequence whose tokens have explicit positions, which may have gaps after an edit.
struct PositionedSequence {
  Sequence sequence;
  std::vector<int> positions = {};  // ascending; an encoder's cells have none
};

// By the caller's sequence id. Empty sequences are left out.
using SequenceMap = std::map<int, PositionedSequence>;

// Keeps newly allocated pages alive until a sequence refers to them.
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
