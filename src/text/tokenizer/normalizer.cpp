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
    write(with);
    if (size_ > max_size_) fail("the normalizer grows the text over {}-fold", kMaxGrowth);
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
    bytes_.resize(size_);
    passage_.bytes = std::move(bytes_);
    passage_.from_request = std::move(flags_);
  }

 private:
  // Most writes are of a few bytes, for which a call of `append` would cost more than the copy.
  void write(std::string_view bytes) {
    if (size_ + bytes.size() + 8 > bytes_.size()) {
      bytes_.resize(std::max(size_ + bytes.size(), text().size()) * 3 / 2 + 8);
    }
    if (bytes.size() > 8) {
      std::memcpy(&bytes_[size_], bytes.data(), bytes.size());
    } else if (!bytes.empty()) {
      const uint64_t few = load_up_to_8(bytes);
      std::memcpy(&bytes_[size_], &few, sizeof few);
    }
    size_ += bytes.size();
  }

  void copy_until(size_t end) {
    write({text().data() + copied_, end - copied_});
    if (!passage_.from_request.empty()) {
      flags_.append(passage_.from_request, copied_, end - copied_);
    }
  }

  Passage& passage_;
  size_t max_size_;
  std::string bytes_;
  size_t size_ = 0;  // how much of `bytes_` is written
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

void to_normal_form(Editor& editor, bool compatible, bool composed, Trait unstable) {
  const auto options = utf8proc_option_t(normal_form_options(compatible, composed));
  const std::string_view text = editor.text();
  std::vector<int32_t> codes;
  std::string normal;
  const auto decompose = [&](int32_t code) {
    std::array<int32_t, kMaxDecomposition> parts;
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    PUNA_ASSERT(size_t(count) <= parts.size());
    for (const int32_t part : std::span(parts).first(size_t(count))) codes.push_back(part);
  };

  // Nothing moves or composes leftward across a stable character. So each run of unstable ones is
  // done alone, with the character before it.
  for (size_t end = 0; (end = find_trait(text, end, unstable)) < text.size();) {
    size_t begin = end;
    codes.clear();
    if (const Character base = last_character(text.substr(0, begin));
        composed && base.code >= 0 && !is_inert_in_normalization(base.code)) {
      decompose(base.code);
      begin -= base.size;
    }
    for (Character next; end < text.size(); end += next.size) {
      next = character_at(text, end);
      if (!has_trait(next.code, unstable)) break;
      decompose(next.code);
    }

    order_marks(codes);
    if (composed)
      codes.resize(size_t(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options)));
    normal.clear();
    for (const int32_t code : codes) append_character(normal, code);
    replace_difference(editor, begin, end, normal);
  }
}

void to_lowercase(Editor& editor) {
  constexpr int32_t kDottedCapitalI = 0x130;  // the one character that becomes two
  const std::string_view text = editor.text();
  for (size_t at = 0; (at = find_trait(text, at, kHasLowercase)) < text.size();) {
    const auto [code, size] = character_at(text, at);
    std::string lower;
    append_character(lower, lowercase_of(code));
    editor.replace(at, at + size, code == kDottedCapitalI ? "i\xCC\x87" : std::string_view(lower));
    at += size;
  }
}

// Where the grapheme that begins at `begin` ends. An invalid byte is a grapheme of its own.
size_t grapheme_end(std::string_view text, size_t begin) {
  Character previous = character_at(text, begin);
  size_t end = begin + previous.size;
  for (int32_t state = 0; previous.code >= 0 && end < text.size(); end += previous.size) {
    const Character next = character_at(text, end);
    const bool may_join =
        has_trait(previous.code, kJoinsGraphemes) || has_trait(next.code, kJoinsGraphemes);
    if (!may_join || next.code < 0 ||
        utf8proc_grapheme_break_stateful(previous.code, next.code, &state)) {
      break;
    }
    previous = next;
  }
  return end;
}

// As in the `tokenizers` library, a short grapheme is replaced whole, and a longer one by
// character.
void apply_charsmap(const Charsmap& rules, Editor& editor, bool& starts_text) {
  constexpr size_t kShortGraphemeBytes = 5;
  const std::string_view text = editor.text();
  const auto replace = [&](size_t begin, size_t size) {
    const auto with = rules.find({text.data() + begin, size});
    if (with) editor.replace(begin, begin + size, *with);
    if (with && with->empty() && begin == 0) starts_text = false;
    return with.has_value();
  };
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    at = rules.skip_plain_ascii(text, at);
    end = grapheme_end(text, at);
    const bool is_several = character_at(text, at).size < end - at;
    if (is_several && end - at <= kShortGraphemeBytes && replace(at, end - at)) continue;
    while (at < end) {
      const size_t size = character_at(text, at).size;
      replace(at, size);
      at += size;
    }
  }
}

void apply(const NormalizerStep& step, Editor& editor, bool& starts_text) {
  using Kind = NormalizerStep::Kind;
  const std::string_view text = editor.text();
  switch (step.kind) {
    case Kind::nfc: return to_normal_form(editor, false, true, kUnstableInNfc);
    case Kind::nfd: return to_normal_form(editor, false, false, kUnstableInNfd);
    case Kind::nfkc: return to_normal_form(editor, true, true, kUnstableInNfkc);
    case Kind::nfkd: return to_normal_form(editor, true, false, kUnstableInNfkd);
    case Kind::lowercase: return to_lowercase(editor);
    case Kind::prepend: return editor.replace(0, 0, step.text);
    case Kind::charsmap: return apply_charsmap(Charsmap(step.text), editor, starts_text);
    case Kind::surround:
      return step.pattern.for_each_match(text, [&](ByteRange match) {
        editor.replace(match.begin, match.begin, step.text);
        editor.replace(match.end, match.end, step.text);
      });
    case Kind::strip_right:
      return editor.replace(text.size() - trailing_space(text), text.size(), "");
    case Kind::strip_left: {
      const size_t size = leading_space(text);
      if (size > 0) starts_text = false;
      return editor.replace(0, size, "");
    }
    case Kind::replace:
      return step.pattern.for_each_match(text, [&](ByteRange match) {
        const auto [begin, end] = match;
        // A replacement takes the place of the last character that it replaces.
        if (begin == 0 && end > (step.text.empty() ? 0 : first_character(text).size)) {
          starts_text = false;
        }
        editor.replace(begin, end, step.text);
      });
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
