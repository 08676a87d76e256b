#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/system.h"

namespace puna::jinja {
namespace {

bool is_cased(int32_t code) {
  return is_upper(code) || is_lower(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

bool is_line_end(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

// Moves `offset` away from `side`, over the characters that pass `test`.
template <class Test>
size_t skip(std::string_view text, size_t offset, Side side, Test test) {
  while (side == Side::left ? offset < text.size() : offset > 0) {
    const auto [code, size] =
        side == Side::left ? character_at(text, offset) : character_before(text, offset);
    const size_t start = side == Side::left ? offset : offset - size;
    if (!test(code, text.substr(start, size))) break;
    offset = side == Side::left ? offset + size : start;
  }
  return offset;
}

// Where the separator that is nearest to `side` begins and ends.
std::optional<ByteRange> next_cut(std::string_view text, const Value& separator, Side side) {
  if (separator.is(Type::none)) {
    const size_t edge = skip(text, side == Side::left ? 0 : text.size(), side,
                             [](int32_t code, std::string_view) { return !is_space(code); });
    return ByteRange{edge, edge};
  }
  const std::string_view part = separator.view();
  if (part.empty()) fail("the separator is empty");
  const size_t at = side == Side::left ? find(text, part) : find_last(text, part);
  if (at == kNotFound) return std::nullopt;
  return ByteRange{at, at + part.size()};
}

std::string lower_form(int32_t code) {
  if (code == 0x130) return "i\u0307";
  std::string form;
  append_character(form, utf8proc_tolower(code));
  return form;
}

// utf8proc maps one character to one. Those that become several, like U+00DF, do so by folding.
std::string upper_form(int32_t code, bool title) {
  std::array<int32_t, 4> folded{};
  utf8proc_ssize_t count = 0;
  if (code >= 0x80 && !is_upper(code)) {
    count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  }
  if (count < 2) {
    folded[0] = code;
    count = 1;
  }
  std::string form;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    const int32_t part = folded[size_t(i)];
    append_character(form, !title ? utf8proc_toupper(part) : i ? part : utf8proc_totitle(part));
  }
  return form;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  Budget::spend();
  if (uint8_t(text[offset]) < 0x80) return {text[offset], 1};
  return first_character(text.substr(offset));
}

Character character_before(std::string_view text, size_t offset) {
  for (size_t size = 1; size <= std::min<size_t>(offset, 4); ++size) {
    const Character found = character_at(text.substr(0, offset), offset - size);
    if (found.code >= 0 && found.size == size) return found;
  }
  return {-1, 1};
}

bool is_space(int32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return is_line_end(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(int32_t code) {
  const auto category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_upper(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }

bool is_printable(int32_t code) {
  const auto category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

size_t count_characters(const Text& text) {
  if (text.is_known_ascii()) return text.size();
  size_t count = 0;
  for (size_t at = 0; at < text.size(); at += character_at(text.view(), at).size) ++count;
  return count;
}

size_t offset_of(const Text& text, int64_t index) {
  const auto size = int64_t(text.size());
  if (index > size || index < -size) return kNotFound;
  if (text.is_known_ascii()) return size_t(index < 0 ? size + index : index);
  size_t offset = index < 0 ? text.size() : 0;
  for (; index > 0 && offset < text.size(); --index) {
    offset += character_at(text.view(), offset).size;
  }
  for (; index < 0 && offset > 0; ++index) offset -= character_before(text.view(), offset).size;
  return index == 0 ? offset : kNotFound;
}

Vector<Value> characters(const Text& text) {
  Vector<Value> items;
  items.reserve(count_characters(text));
  for (size_t at = 0; at < text.size(); at += items.back().size()) {
    items.emplace_back(text.slice(at, at + character_at(text.view(), at).size));
  }
  return items;
}

size_t find(std::string_view text, std::string_view part, size_t from) {
  if (part.size() > text.size() - from) return kNotFound;
  const char* hit = find_bytes(text.substr(from), part);
  Budget::spend_on_bytes(4 *
                         ((hit ? size_t(hit - text.data()) : text.size()) - from + part.size()));
  return hit ? size_t(hit - text.data()) : kNotFound;
}

size_t find_last(std::string_view text, std::string_view part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    Budget::spend_on_bytes(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kNotFound;
}

Text strip(const Text& text, const Value& set, Side side) {
  if (!set.is(Type::none) && !set.is(Type::string)) set.refuse("a string");
  const auto stripped = [&](int32_t code, std::string_view bytes) {
    return set.is(Type::none) ? is_space(code) : find(set.view(), bytes) != kNotFound;
  };
  const Text rest =
      side == Side::right ? text : text.from(skip(text.view(), 0, Side::left, stripped));
  if (side == Side::left) return rest;
  return rest.slice(0, skip(rest.view(), rest.size(), Side::right, stripped));
}

Vector<Value> split(const Text& text, const Value& separator, int64_t most, Side side) {
  Vector<Value> parts;
  for (Text rest = text;;) {
    if (separator.is(Type::none)) {
      rest = strip(rest, separator, side);
      if (rest.empty()) break;
    }
    const auto cut =
        int64_t(parts.size()) == most ? std::nullopt : next_cut(rest.view(), separator, side);
    if (!cut) {
      parts.emplace_back(rest);
      break;
    }
    Text before = rest.slice(0, cut->begin);
    Text after = rest.from(cut->end);
    parts.emplace_back(side == Side::left ? before : after);
    rest = side == Side::left ? after : before;
  }
  if (side == Side::right) std::reverse(parts.begin(), parts.end());
  return parts;
}

Vector<Value> split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Vector<Value> lines;
  for (size_t start = 0; start < bytes.size();) {
    const size_t end = skip(bytes, start, Side::left,
                            [](int32_t code, std::string_view) { return !is_line_end(code); });
    size_t next = end;
    if (end < bytes.size()) {
      next += bytes.substr(end, 2) == "\r\n" ? 2 : character_at(bytes, end).size;
    }
    lines.emplace_back(text.slice(start, keep_ends ? next : end));
    start = next;
  }
  return lines;
}

Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t most) {
  Text result;
  size_t kept = 0;
  size_t from = 0;
  for (int64_t count = 0; count != most; ++count) {
    const size_t at = find(text.view(), old_part.view(), from);
    if (at == kNotFound) break;
    result.append(text.slice(kept, at)).append(new_part);
    from = kept = at + old_part.size();
    if (!old_part.empty()) continue;
    if (at == text.size()) break;
    from += character_at(text.view(), at).size;
  }
  return result.empty() ? text.from(kept) : result.append(text.from(kept));
}

Text repeat(const Text& text, int64_t times) {
  if (times <= 0 || text.empty()) return {};
  Text result = repeat(text, times / 2);
  result.append(result);
  return times % 2 ? result.append(text) : result;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  if (count_characters(fill) != 1) fail("the fill must be one character");
  const auto length = int64_t(count_characters(text));
  if (width <= length) return text;
  const int64_t gap = width - length;
  const int64_t left = side == Side::left    ? gap
                       : side == Side::right ? 0
                                             : gap / 2 + (gap & width & 1);
  return repeat(fill, left).append(text).append(repeat(fill, gap - left));
}

Text escape_html(const Text& text) {
  return respell(text, [](int32_t code) -> std::string {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&#34;";
      case '\'': return "&#39;";
      default: return {};
    }
  });
}

Text change_case(const Text& text, Case wanted) {
  constexpr int32_t kCapitalSigma = 0x3A3;
  const std::string_view bytes = text.view();
  Text result;
  int32_t previous = ' ';
  for (size_t offset = 0; offset < bytes.size();) {
    const auto [code, size] = character_at(bytes, offset);
    const size_t next = offset + size;
    Budget::spend(4);  // for the table look-ups
    const bool after_jinja_break = is_space(previous) || previous == '-' || previous == '(' ||
                                   previous == '{' || previous == '[' || previous == '<';
    std::string form;
    if (code < 0) {
      form = bytes.substr(offset, size);
    } else if (wanted == Case::upper || (wanted == Case::jinja_title && after_jinja_break)) {
      form = upper_form(code, false);
    } else if ((wanted == Case::capitalized && offset == 0) ||
               (wanted == Case::python_title && !is_cased(previous))) {
      form = upper_form(code, true);
    } else if (code == kCapitalSigma && is_cased(previous) &&
               (next == bytes.size() || !is_cased(character_at(bytes, next).code))) {
      form = "\u03C2";
    } else {
      form = lower_form(code);
    }
    result.append(form, text.origin_at(offset));
    previous = code;
    offset = next;
  }
  return result;
}

}  // namespace puna::jinja
