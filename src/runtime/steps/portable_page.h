#pragma once

#include "runtime/context/context.h"

namespace puna::steps {

// A copy of a KV cache page in the reference back end's layout, which is the same on any device.
class PortablePage {
 public:
  PortablePage(Context& context, int stream);

  std::span<uint8_t> bytes() { return bytes_; }
  // One head's key in the page's cell `offset`, with its value right after it.
  std::span<uint8_t> cell(const CacheShape& shape, int head, int offset);

  void read(PageId page);
  // Writes the copy to a page of the cache, and clears the copy.
  void move_to(PageId page);
  // Zeroes what lies past a sequence's `cells` in its page `index`, as that may be another text's.
  void clear_past(int cells, int index);

 private:
  Context& context_;
  int stream_;
  std::vector<uint8_t> bytes_;
};

}  // namespace puna::steps
