#pragma once

#include <span>
#include <string_view>

namespace puna {

// The stages hand words on in batches of at most this many.
inline constexpr size_t kWordsPerBatch = 256;

// Words of one text, in order, and none of them empty.
struct Words {
  // The words between each two neighbours in `bounds`.
  static Words between(std::string_view text, std::span<const size_t> bounds) {
    return {text, bounds.first(bounds.size() - 1), bounds.subspan(1)};
  }

  size_t size() const { return ends.size(); }
  std::string_view operator[](size_t i) const {
    return {text.data() + begins[i], ends[i] - begins[i]};
  }

  std::string_view text;
  std::span<const size_t> begins;
  std::span<const size_t> ends;
};

}  // namespace puna
