#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/unicode_versions.h"

namespace puna {
namespace {

// NFKD can make a text 11 times longer, and marking its spaces 3 times.
constexpr size_t kMaxGrowth = 64;

// Replaces parts of a passage, from left to right, and keeps its flags in step.
class Editor {
 public:
  Editor(Passage& passage, size_t max_size) : passage_(passage), max_size_(max_size) {}

  std::string_view text() const { return passage_.bytes; }

  void replace(size_t begin, size_t end, std::string_view with) {
    copy_until(begin);
    bytes_ += with;
    if (bytes_.size() > max_size_) fail("the normalizer grows the text over {}-fold", kMaxGrowth);
    if (!passage_.from_request.empty()) {
      const auto flags = std::string_view(passage_.from_request).substr(begin, end - begin);
      flags_.append(with.size(), flags.find(char(true)) != flags.npos);
    }
    copied_ = end;
    edited_ = true;
  }

  void finish() {
    if (!edited_) return;
    copy_until(text().size());
    passage_.bytes = std::move(bytes_);
    passage_.from_request = std::move(flags_);
  }

 private:
  void copy_until(size_t end) {
    bytes_.append(passage_.bytes, copied_, end - copied_);
    if (!passage_.from_request.empty()) {
      flags_.append(passage_.from_request, copied_, end - copied_);
    }
  }

  Passage& passage_;
  size_t max_size_;
  std::string bytes_;
  std::string flags_;
  size_t copied_ = 0;
  bool edited_ = false;
};

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own reordering takes time that grows with the square of a run of marks.
void order_marks(std::vector<int32_t>& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), combining_class);
    const auto end = std::find_if_not(run, codes.end(), combining_class);
    if (end - run > 1) {
      std::stable_sort(run, end, [](int32_t left, int32_t right) {
        return combining_class(left) < combining_class(right);
      });
    }
    run = end;
  }
}

// Leaves out what the two have in common at either end, so that those bytes keep their own flags.
void replace_difference(Editor& editor, size_t begin, size_t end, std::string_view with) {
  const std::string_view text = editor.text();
  for (; begin < end && with.starts_with(text[begin]); ++begin) with.remove_prefix(1);
  for (; begin < end && with.ends_with(text[end - 1]); --end) with.remove_suffix(1);
  if (begin < end || !with.empty()) editor.replace(begin, end, with);
}

void to_normal_form(Editor& editor, bool compatible, bool composed) {
  const auto options = utf8proc_option_t(UTF8PROC_STABLE | (compatible ? UTF8PROC_COMPAT : 0) |
                                         (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  const std::string_view text = editor.text();
  const auto is_ascii = [&](size_t i) { return i >= text.size() || uint8_t(text[i]) < 0x80; };
  std::vector<int32_t> codes;
  std::string normal;

  // Nothing moves or composes leftward across ASCII, so each run up to there is done alone.
  for (size_t at = 0; at < text.size();) {
    if (is_ascii(at) && is_ascii(at + 1)) {
      ++at;
      continue;
    }
    const size_t begin = at;
    size_t end = at;
    codes.clear();
    do {
      const auto [code, size] = first_character(text.substr(at));
      at += size;
      if (code < 0 || is_inert_in_normalization(code)) break;
      std::array<int32_t, 18> parts;  // U+FDFA has the most
      const auto count =
          utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
      PUNA_ASSERT(size_t(count) <= parts.size());
      codes.insert(codes.end(), parts.begin(), parts.begin() + count);
      end = at;
    } while (!is_ascii(at));

    order_marks(codes);
    codes.resize(size_t(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options)));
    normal.clear();
    for (const int32_t code : codes) append_character(normal, code);
    replace_difference(editor, begin, end, normal);
  }
}

void to_lowercase(Editor& editor) {
  constexpr int32_t kDottedCapitalI = 0x130;  // the one character that becomes two
  const std::string_view text = editor.text();
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = first_character(text.substr(at));
    if (code >= 0 && lowercase_of(code) != code) {
      std::string lower;
      append_character(lower, lowercase_of(code));
      editor.replace(at, at + size, code == kDottedCapitalI ? "i\xCC\x87" : lower);
    }
    at += size;
  }
}

// As in the `tokenizers` library, a short grapheme is replaced whole, and a longer one by
// character.
void apply_charsmap(const Charsmap& rules, Editor& editor, bool& starts_text) {
  constexpr size_t kShortGraphemeBytes = 5;
  const std::string_view text = editor.text();
  const auto replace = [&](size_t begin, size_t size) {
    const auto with = rules.find(text.substr(begin, size));
    if (with) editor.replace(begin, begin + size, *with);
    if (with && with->empty() && begin == 0) starts_text = false;
    return with.has_value();
  };
  int32_t state = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    for (int32_t previous = -1; end < text.size();) {
      const auto [code, size] = first_character(text.substr(end));
      if (end > at &&
          (previous < 0 || code < 0 || utf8proc_grapheme_break_stateful(previous, code, &state))) {
        state = 0;
        break;
      }
      previous = code;
      end += size;
    }
    if (end - at <= kShortGraphemeBytes && replace(at, end - at)) continue;
    while (at < end) {
      const size_t size = first_character(text.substr(at)).size;
      replace(at, size);
      at += size;
    }
  }
}

void apply(const NormalizerStep& step, Editor& editor, bool& starts_text) {
  using Kind = NormalizerStep::Kind;
  const std::string_view text = editor.text();
  switch (step.kind) {
    case Kind::nfc: return to_normal_form(editor, false, true);
    case Kind::nfd: return to_normal_form(editor, false, false);
    case Kind::nfkc: return to_normal_form(editor, true, true);
    case Kind::nfkd: return to_normal_form(editor, true, false);
    case Kind::lowercase: return to_lowercase(editor);
    case Kind::prepend: return editor.replace(0, 0, step.text);
    case Kind::charsmap: return apply_charsmap(Charsmap(step.text), editor, starts_text);
    case Kind::surround: {
      std::vector<ByteRange> matches;
      step.pattern.find_all(text, matches);
      for (const auto [begin, end] : matches) {
        editor.replace(begin, begin, step.text);
        editor.replace(end, end, step.text);
      }
      return;
    }
    case Kind::strip_right:
      return editor.replace(text.size() - trailing_space(text), text.size(), "");
    case Kind::strip_left: {
      const size_t size = leading_space(text);
      if (size > 0) starts_text = false;
      return editor.replace(0, size, "");
    }
    case Kind::replace: {
      std::vector<ByteRange> matches;
      step.pattern.find_all(text, matches);
      for (const auto [begin, end] : matches) {
        // A replacement takes the place of the last character that it replaces.
        const size_t kept = step.text.empty() ? 0 : first_character(text).size;
        if (begin == 0 && end > kept) starts_text = false;
        editor.replace(begin, end, step.text);
      }
    }
  }
}

}  // namespace

void normalize(std::span<const NormalizerStep> steps, Passage& passage) {
  const size_t max_size = kMaxGrowth * (passage.bytes.size() + 16);
  for (const NormalizerStep& step : steps) {
    if (passage.bytes.empty()) return;
    Editor editor(passage, max_size);
    apply(step, editor, passage.starts_text);
    editor.finish();
  }
}

}  // namespace puna
