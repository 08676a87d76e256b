#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/marked_text.h"
#include "text/jinja/budget.h"

namespace puna::jinja {

// Who wrote a byte: the template, or a numbered part of the request. This keeps a user's text from
// being tokenized as control tokens.
using Origin = uint32_t;
inline constexpr Origin kTemplate = 0;

// A string that knows the origin of each byte. It is a window on a shared buffer whose bytes never
// change, so slices are free. A window that ends with its buffer grows in place, which makes
// `out = out + more` linear.
class Text {
 public:
  struct Span {
    uint32_t begin;
    uint32_t end;
    Origin origin;
  };

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = kTemplate) { append(bytes, origin); }

  // Valid until a Text that shares this buffer grows. One that starts empty shares with no other.
  std::string_view view() const {
    return buffer_ ? std::string_view(buffer_->bytes.data() + begin_, size_) : "";
  }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool is_known_ascii() const { return !buffer_ || buffer_->ascii; }

  Text slice(size_t begin, size_t end) const;
  Text from(size_t begin) const { return slice(begin, size_); }
  Origin origin_at(size_t offset) const;
  Vector<Span> request_spans() const;
  MarkedText marked() const;

  Text& append(std::string_view bytes, Origin origin = kTemplate);
  Text& append(const Text& other);

 private:
  friend class Value;

  struct Buffer {
    std::basic_string<char, std::char_traits<char>, Charged<char>> bytes;
    Vector<Span> spans;  // of request bytes, ascending
    bool ascii = true;
  };

  Vector<Span>::const_iterator first_span_after(size_t offset) const;
  void grow(size_t extra);
  void mark(Span span);

  std::shared_ptr<Buffer> buffer_;
  uint32_t begin_ = 0;
  uint32_t size_ = 0;
};

}  // namespace puna::jinja
