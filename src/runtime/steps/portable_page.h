#pragma once

#include "runtime/context/context.h"

namespace puna::steps {

// A copy of a page, laid out as the reference back end has it. It starts as zeros.
class PortablePage {
 public:
  PortablePage(Context& context, int stream);

  std::span<uint8_t> bytes() { return bytes_; }
  // A key, with its value right after it.
  std::span<uint8_t> cell(const CacheShape& shape, int head, int slot);

  void read(PageId page);
  // It leaves zeros.
  void move_to(PageId page);
  // Past a sequence's `cells`, its page `index` may hold what another text left there.
  void clear_past(int cells, int index);

 private:
  Context& context_;
  int stream_;
  std::vector<uint8_t> bytes_;
};

}  // namespace puna::steps
