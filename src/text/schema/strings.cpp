#include "text/schema/strings.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/parsers/regex.h"

namespace puna::schema {
namespace {

const CodeRanges kAllCharacters = {{0, 0x10ffff}};
const CodeRanges kUnescaped = {{' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1, 0x10ffff}};

bool needs_escape(int32_t code) { return code < ' ' || code == '"' || code == '\\'; }

std::string escape(int32_t code) {
  const size_t letter = std::string_view("\"\\\b\f\n\r\t").find(char(code));
  if (letter == std::string_view::npos) return fmt::format("\\u{:04x}", code);
  return {'\\', "\"\\bfnrt"[letter]};
}

const std::string& source_of(const StringShape::Match& match, bool is_sure) {
  const Language& language = *match.language;
  return is_sure == match.is_negated && !language.wide.empty() ? language.wide : language.pattern;
}

}  // namespace

const Language* Strings::pattern(const std::string& source) {
  const Language& language = patterns_.try_emplace(source, Language{source, ""}).first->second;
  parse(language.pattern, Spelling::plain, false);
  return &language;
}

Expr Strings::parse(const std::string& pattern, Spelling spelling, bool is_generous) {
  const auto found = parsed_.find({&pattern, spelling, is_generous});
  if (found != parsed_.end()) return found->second;
  const auto spell = [&](const CodeRanges& ranges) { return character(ranges, spelling); };
  const Expr set = parse_regex(expressions_, pattern,
                               {.searches = true, .spell = spell, .is_generous = is_generous});
  return parsed_[{&pattern, spelling, is_generous}] = set;
}

Expr Strings::character(const CodeRanges& ranges, Spelling spelling) {
  if (spelling == Spelling::plain) return expressions_.character_of(ranges);
  CodeRanges unescaped;
  // Escapes that differ only in their last byte share an expression.
  std::map<std::string, ByteSet> escapes;
  for (const CodeRange& range : ranges) {
    for (const CodeRange& allowed : kUnescaped) {
      const CodeRange part{std::max(range.first, allowed.first),
                           std::min(range.last, allowed.last)};
      if (part.first <= part.last) unescaped.push_back(part);
    }
    for (int32_t code = range.first; code <= std::min(range.last, int32_t{'\\'}); ++code) {
      if (!needs_escape(code)) continue;
      const std::string text = escape(code);
      escapes[text.substr(0, text.size() - 1)].add(text.back());
    }
  }
  std::vector<Expr> options{expressions_.character_of(unescaped)};
  for (const auto& [start, last] : escapes) {
    options.push_back(
        expressions_.sequence({expressions_.bytes(start), expressions_.byte_of(last)}));
  }
  return expressions_.either(options);
}

// A surrogate comes only in a pair, which counts as one character.
Expr Strings::any_json_character() {
  if (any_json_character_ == Expr::nothing) {
    const std::string escapes =
        fmt::format(R"(\\(?:["\\/bfnrt]|u(?:[0-9a-cA-CefEF]{0}{0}{0}|[dD][0-7]{0}{0})"
                    R"(|[dD][89abAB]{0}{0}\\u[dD][c-fC-F]{0}{0})))",
                    "[0-9a-fA-F]");
    any_json_character_ = expressions_.either(
        {expressions_.character_of(kUnescaped), parse_regex(expressions_, escapes)});
  }
  return any_json_character_;
}

Expr Strings::spell(std::string_view text, Spelling spelling) {
  if (spelling == Spelling::plain) return expressions_.bytes(text);
  std::string escaped;
  for (const char byte : text) {
    escaped += needs_escape(uint8_t(byte)) ? escape(byte) : std::string(1, byte);
  }
  return expressions_.bytes(escaped);
}

Expr Strings::any_of(const Names& names, Spelling spelling) {
  std::vector<Expr> options;
  for (const std::string_view name : names) options.push_back(spell(name, spelling));
  return expressions_.either(options);
}

Expr Strings::filter(const StringShape& shape, Spelling spelling, bool is_sure) {
  const auto of_length = [&](Count length) {
    return expressions_.repeat(character(kAllCharacters, spelling), length.least, length.room());
  };
  const Expr all = of_length({});
  Expr set = of_length(shape.length);
  for (const auto& match : shape.matches) {
    const Expr matching = parse(source_of(match, is_sure), spelling, is_sure == match.is_negated);
    if (match.is_negated) {
      set = expressions_.without(set, matching);
    } else {
      set = set == all ? matching : expressions_.both(set, matching);
    }
  }
  for (const Names* names : shape.excluded) {
    set = expressions_.without(set, any_of(*names, spelling));
  }
  return set;
}

Expr Strings::spell(const StringShape& shape, Spelling spelling) {
  if (shape.choices != nullptr) {
    Names kept = *shape.choices;
    std::erase_if(kept, [&](std::string_view text) { return !has(shape, text, true); });
    return any_of(kept, spelling);
  }
  if (spelling == Spelling::json && shape.matches.empty() && shape.excluded.empty()) {
    return expressions_.repeat(any_json_character(), shape.length.least, shape.length.room());
  }
  return filter(shape, spelling, true);
}

bool Strings::has(const StringShape& shape, std::string_view text, bool is_sure) {
  const auto lists = [&](const Names* names) { return std::ranges::binary_search(*names, text); };
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  const auto obeys = [&](const StringShape::Match& match) {
    const Expr matching =
        parse(source_of(match, is_sure), Spelling::plain, is_sure == match.is_negated);
    return expressions_.contains(matching, text) != match.is_negated;
  };
  return (shape.choices == nullptr || lists(shape.choices)) &&
         std::ranges::none_of(shape.excluded, lists) &&
         shape.length.has(std::ranges::count_if(text, starts_character)) &&
         std::ranges::all_of(shape.matches, obeys);
}

bool Strings::is_surely_empty(const StringShape& shape) {
  if (shape.length.is_empty()) return true;
  if (shape.choices != nullptr) {
    return std::ranges::none_of(*shape.choices,
                                [&](std::string_view text) { return has(shape, text, false); });
  }
  // One pattern is seldom empty, and lengths would make the search long.
  if (shape.matches.size() < 2) return false;
  return expressions_.is_empty(filter({.matches = shape.matches}, Spelling::plain, false));
}

}  // namespace puna::schema
