#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "weights/checkpoint/tensor_layout.h"

namespace puna {

inline bool has_magic(Bytes bytes, std::string_view magic) {
  return bytes.size() >= magic.size() && std::equal(magic.begin(), magic.end(), bytes.begin());
}

// Reads a mapped file in order, and throws rather than read past its end.
class Cursor {
 public:
  explicit Cursor(Bytes file, uint64_t header_limit = UINT64_MAX)
      : file_(file), limit_(header_limit) {}

  uint64_t position() const { return position_; }
  Bytes rest() const { return file_.subspan(position_); }

  Bytes take(uint64_t size) {
    if (size > limit_ - position_) {
      fail("its header passes the limit of {} bytes; the file is damaged", limit_);
    }
    if (size > file_.size() - position_) fail_cut_short(position_ + size, file_.size());
    return file_.subspan(std::exchange(position_, position_ + size), size);
  }

  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)).data());
  }

  std::string read_text(uint64_t size) {
    const Bytes text = take(size);
    return {text.begin(), text.end()};
  }

 private:
  Bytes file_;
  uint64_t limit_;
  uint64_t position_ = 0;
};

}  // namespace puna
