#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace puna {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// Text that records which bytes came from the request. Those are never parsed as control tokens.
struct MarkedText {
  std::string bytes;
  std::vector<ByteRange> from_request;  // ascending and disjoint
};

}  // namespace puna
