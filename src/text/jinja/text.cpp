#include "text/jinja/text.h"

#include <algorithm>

#include "base/error.h"

namespace puna::jinja {
namespace {

bool is_ascii(std::string_view bytes) {
  uint8_t bits = 0;
  for (char byte : bytes) bits |= uint8_t(byte);
  return bits < 0x80;
}

}  // namespace

Text Text::slice(size_t begin, size_t end) const {
  PUNA_ASSERT(begin <= end && end <= size_);
  if (begin == end) return {};
  Text part = *this;
  part.begin_ += uint32_t(begin);
  part.size_ = uint32_t(end - begin);
  return part;
}

Vector<Text::Span>::const_iterator Text::first_span_after(size_t offset) const {
  return std::partition_point(buffer_->spans.begin(), buffer_->spans.end(),
                              [&](const Span& span) { return span.end <= begin_ + offset; });
}

Origin Text::origin_at(size_t offset) const {
  const auto span = first_span_after(offset);
  return span != buffer_->spans.end() && span->begin <= begin_ + offset ? span->origin : kTemplate;
}

Vector<Text::Span> Text::request_spans() const {
  Vector<Span> spans;
  if (empty()) return spans;
  const uint32_t end = begin_ + size_;
  for (auto span = first_span_after(0); span != buffer_->spans.end() && span->begin < end; ++span) {
    spans.push_back(
        {std::max(span->begin, begin_) - begin_, std::min(span->end, end) - begin_, span->origin});
  }
  return spans;
}

MarkedText Text::marked() const {
  MarkedText text{std::string(view()), {}};
  for (const Span& span : request_spans()) {
    if (!text.from_request.empty() && text.from_request.back().end == span.begin) {
      text.from_request.back().end = span.end;
    } else {
      text.from_request.push_back({span.begin, span.end});
    }
  }
  return text;
}

// Adds `extra` bytes, still to be written, at the end of both this window and its buffer.
void Text::grow(size_t extra) {
  const size_t limit = Budget::limits().string_bytes;
  if (size_ + extra > limit) fail("the template makes text past the limit of {} MiB", limit >> 20);
  if (!buffer_ || begin_ + size_ != buffer_->bytes.size() || begin_ + size_ + extra > limit) {
    Text copy;
    copy.buffer_ = make_charged<Buffer>();
    copy.buffer_->bytes.reserve(size_ + extra);
    copy.append(*this);
    *this = std::move(copy);
  }
  Budget::spend_on_bytes(extra);
  buffer_->bytes.resize(buffer_->bytes.size() + extra);
  size_ += uint32_t(extra);
}

void Text::mark(Span span) {
  Vector<Span>& spans = buffer_->spans;
  if (!spans.empty() && spans.back().end == span.begin && spans.back().origin == span.origin) {
    spans.back().end = span.end;
  } else {
    spans.push_back(span);
  }
}

Text& Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return *this;
  grow(bytes.size());
  const uint32_t end = begin_ + size_;
  const uint32_t start = end - uint32_t(bytes.size());
  bytes.copy(&buffer_->bytes[start], bytes.size());
  buffer_->ascii = buffer_->ascii && is_ascii(bytes);
  if (origin != kTemplate) mark({start, end, origin});
  return *this;
}

Text& Text::append(const Text& other) {
  if (other.empty()) return *this;
  const Text added = other;  // `other` may be this very object
  grow(added.size_);
  const uint32_t start = begin_ + size_ - added.size_;
  added.view().copy(&buffer_->bytes[start], added.size_);
  buffer_->ascii = buffer_->ascii && (added.is_known_ascii() || is_ascii(added.view()));
  for (const Span& span : added.request_spans()) {
    mark({start + span.begin, start + span.end, span.origin});
  }
  return *this;
}

}  // namespace puna::jinja
