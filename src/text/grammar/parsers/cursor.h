#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "base/utf8.h"

namespace puna {

// A position in a source text, with the scanning steps that the regex and GBNF readers share.
class SourceCursor {
 protected:
  explicit SourceCursor(std::string_view source) : source_(source) {}

  std::string_view rest() const { return source_.substr(at_); }
  bool at_end() const { return at_ == source_.size(); }
  bool sees_one_of(std::string_view bytes) const {
    return !at_end() && bytes.find(source_[at_]) != std::string_view::npos;
  }
  bool sees_digit() const { return sees_one_of("0123456789"); }

  bool skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  // None at the end, or where the bytes are not UTF-8.
  std::optional<int32_t> take_character() {
    if (at_end()) return std::nullopt;
    const Character next = first_character(rest());
    if (next.code < 0) return std::nullopt;
    at_ += next.size;
    return next.code;
  }

  // None unless there are digits, and they fit.
  std::optional<int32_t> take_number(int base = 10, size_t max_digits = std::string_view::npos) {
    const std::string_view digits = rest().substr(0, max_digits);
    uint32_t value = 0;
    const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (read.ec != std::errc() || value > INT32_MAX) return std::nullopt;
    at_ += size_t(read.ptr - digits.data());
    return int32_t(value);
  }

  std::optional<int32_t> take_hex(size_t digits) {
    const size_t start = at_;
    const std::optional<int32_t> value = take_number(16, digits);
    if (at_ - start == digits) return value;
    at_ = start;
    return std::nullopt;
  }

  std::string_view source_;
  size_t at_ = 0;
};

}  // namespace puna
