#include "text/grammar/parsers/regex_syntax.h"

#include <algorithm>
#include <cctype>

#include "text/grammar/budget.h"
#include "text/grammar/code_ranges.h"
#include "text/grammar/parsers/cursor.h"

namespace puna {
namespace {

constexpr int kMaxRegexNesting = 100;

RegexNode characters(CodeRanges ecma, CodeRanges python) {
  return {.kind = RegexNode::characters, .ecma = std::move(ecma), .python = std::move(python)};
}

RegexNode characters(const CodeRanges& ranges) { return characters(ranges, ranges); }

RegexNode character(int32_t code) { return characters({{code, code}}); }

RegexNode negated(const RegexNode& set) {
  return characters(complement_of(set.ecma), complement_of(set.python));
}

bool is_single(const RegexNode& set) {
  return set.ecma.size() == 1 && set.ecma[0].first == set.ecma[0].last;
}

RegexNode digits() { return characters({{'0', '9'}}, *general_category("Nd")); }

RegexNode word_characters() {
  static const CodeRanges python =
      union_of(union_of(*general_category("L"), *general_category("N")), {{'_', '_'}});
  return characters({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, python);
}

RegexNode spaces() {
  const CodeRanges shared = {{'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},
                             {0x1680, 0x1680}, {0x2000, 0x200a}, {0x2028, 0x2029},
                             {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}};
  return characters(union_of(shared, {{0xfeff, 0xfeff}}),
                    union_of(shared, {{0x1c, 0x1f}, {0x85, 0x85}}));
}

RegexNode line_ends() {
  return characters({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}, {{'\n', '\n'}});
}

void add_part(RegexNode& whole, RegexNode part) {
  whole.has_anchor |= part.has_anchor;
  whole.has_look_ahead |= part.has_look_ahead;
  whole.parts.push_back(std::move(part));
}

class RegexReader : SourceCursor {
 public:
  RegexReader(std::string_view pattern, WorkBudget& budget)
      : SourceCursor(pattern), budget_(budget) {}

  RegexNode read() {
    RegexNode whole = alternatives(0);
    if (!at_end()) reject("a ) has no (");
    return whole;
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
    throw Refusal(fmt::format("the pattern {}, at character {}: {}", quote(source_),
                              std::count_if(source_.data(), source_.data() + at_, starts_character),
                              problem));
  }

  [[noreturn]] void unsupported(std::string_view feature) const {
    reject(fmt::format("{} is not supported", feature));
  }

  RegexNode alternatives(int depth) {
    if (depth > kMaxRegexNesting)
      reject(fmt::format("groups nest more than {} deep", kMaxRegexNesting));
    RegexNode options = {.kind = RegexNode::either};
    do {
      RegexNode terms;
      budget_.spend(8);
      while (!at_end() && !sees_one_of("|)")) add_part(terms, quantified(atom(depth)));
      add_part(options, std::move(terms));
    } while (skip("|"));
    return options;
  }

  RegexNode quantified(RegexNode part) {
    budget_.spend(16 + part.python.size());
    RegexNode repeat = {.kind = RegexNode::repeat};
    if (!take_counts(repeat.least, repeat.most)) return part;
    if (part.kind == RegexNode::start || part.kind == RegexNode::end) {
      reject("an anchor cannot be repeated");
    }
    if (skip("+")) unsupported("a possessive quantifier");
    skip("?");  // a lazy quantifier matches the same texts
    add_part(repeat, std::move(part));
    return repeat;
  }

  bool take_counts(int& least, int& most) {
    if (sees_one_of("*+?")) {
      least = sees_one_of("+") ? 1 : 0;
      most = sees_one_of("?") ? 1 : kUnbounded;
      ++at_;
      return true;
    }
    // A brace that starts no count stands for itself.
    if (!sees_one_of("{")) return false;
    const size_t close = source_.find_first_not_of("0123456789,", at_ + 1);
    if (close == std::string_view::npos || source_[close] != '}') return false;
    const std::string_view inside = source_.substr(at_ + 1, close - at_ - 1);
    if (inside.empty() || inside.find(',') != inside.rfind(',')) return false;
    ++at_;
    if (inside[0] == ',') reject("dialects differ on {,n}; write {0,n}");
    least = most = count();
    if (skip(",")) most = sees_digit() ? count() : kUnbounded;
    if (most != kUnbounded && most < least) reject("the counts are out of order");
    ++at_;
    return true;
  }

  int count() {
    const std::optional<int32_t> value = take_number();
    if (!value) reject("the count is too large");
    return *value;
  }

  RegexNode atom(int depth) {
    if (skip("^")) return {.kind = RegexNode::start, .has_anchor = true};
    if (skip("$")) return {.kind = RegexNode::end, .has_anchor = true};
    if (skip(".")) return negated(line_ends());
    if (skip("(")) return group(depth);
    if (skip("[")) return character_class();
    if (skip("\\")) return escape();
    if (int least = 0, most = 0; take_counts(least, most)) reject("there is nothing to repeat");
    return character(literal());
  }

  int32_t literal() {
    const std::optional<int32_t> code = take_character();
    if (!code) reject(at_end() ? "it ends too soon" : "it is not UTF-8");
    return *code;
  }

  RegexNode group(int depth) {
    RegexNode whole;
    if (skip("?=")) {
      whole = {.kind = RegexNode::ahead, .has_look_ahead = true};
    } else if (skip("?!")) {
      whole = {.kind = RegexNode::not_ahead, .has_look_ahead = true};
    } else if (skip("?<=") || skip("?<!")) {
      unsupported("a look-behind");
    } else if (skip("?<") || skip("?P<")) {
      if (sees_one_of(">")) reject("a group's name is empty");
      while (!skip(">")) {
        const int32_t code = literal();
        const bool fits = code >= 0x80 || std::isalnum(code) || code == '_' || code == '$';
        if (!fits) reject("a group's name has no closing >");
      }
    } else if (skip("?P=")) {
      unsupported("a back-reference");
    } else if (skip("?>")) {
      unsupported("an atomic group");
    } else if (!skip("?:") && skip("?")) {
      unsupported(sees_one_of("aimsux-") ? "an inline flag" : "this kind of group");
    }
    add_part(whole, alternatives(depth + 1));
    if (!skip(")")) reject("a ( has no )");
    return whole;
  }

  RegexNode character_class() {
    const bool is_negated = skip("^");
    if (sees_one_of("]") && source_.find(']', at_ + 1) != std::string_view::npos) {
      reject("dialects differ on a ] at the start of a class; write \\] or [\\s\\S]");
    }
    RegexNode set = characters({});
    const auto add = [&](const RegexNode& more) {
      budget_.spend(4 + more.python.size());
      set.ecma.insert(set.ecma.end(), more.ecma.begin(), more.ecma.end());
      set.python.insert(set.python.end(), more.python.begin(), more.python.end());
    };
    while (!skip("]")) {
      const RegexNode low = class_member();
      add(low);
      if (rest().starts_with("-]") || !skip("-")) continue;
      const RegexNode high = class_member();
      if (is_single(low) && is_single(high)) {
        if (high.ecma[0].first < low.ecma[0].first) reject("a range is out of order");
        add(characters({{low.ecma[0].first, high.ecma[0].first}}));
      } else {
        add(character('-'));
        add(high);
      }
    }
    set = characters(merged(set.ecma), merged(set.python));
    return is_negated ? negated(set) : set;
  }

  RegexNode class_member() {
    if (at_end()) reject("a [ has no ]");
    if (skip("\\b")) return character('\b');
    return skip("\\") ? escape() : character(literal());
  }

  RegexNode escape() {
    const int32_t code = literal();
    switch (code) {
      case 'd': return digits();
      case 'D': return negated(digits());
      case 'w': return word_characters();
      case 'W': return negated(word_characters());
      case 's': return spaces();
      case 'S': return negated(spaces());
      case 'p': return property();
      case 'P': return negated(property());
      case 't': return character('\t');
      case 'n': return character('\n');
      case 'v': return character('\v');
      case 'f': return character('\f');
      case 'r': return character('\r');
      case 'x': return character(hex(2));
      case 'u': return character(unicode_escape());
      case 'b':
      case 'B': unsupported("a word boundary");
      case 'k': unsupported("a back-reference");
      case '0':
        if (sees_digit()) unsupported("an octal escape");
        return character(0);
      case 'c':
        if (at_end() || !std::isalpha(uint8_t(source_[at_]))) reject("\\c needs a letter");
        return character(literal() % 32);
      default: break;
    }
    if (code >= '1' && code <= '9') unsupported("a back-reference");
    if (code < 0x80 && std::isalpha(code)) unsupported(fmt::format("the escape \\{}", char(code)));
    return character(code);
  }

  int32_t hex(size_t digits) {
    const std::optional<int32_t> value = take_hex(digits);
    if (!value) reject(fmt::format("the escape needs {} hex digits", digits));
    return *value;
  }

  int32_t unicode_escape() {
    if (skip("{")) {
      const std::optional<int32_t> code = take_number(16);
      if (!code || *code > kLastCode || !skip("}")) reject("\\u{...} needs a code point in hex");
      return *code;
    }
    const int32_t high = hex(4);
    const size_t after_high = at_;
    if (high >> 10 == 0xd800 >> 10 && skip("\\u")) {
      const int32_t low = take_hex(4).value_or(0);
      if (low >> 10 == 0xdc00 >> 10) return 0x10000 + (high % 1024 << 10) + low % 1024;
    }
    at_ = after_high;
    return high;
  }

  RegexNode property() {
    const size_t close = source_.find('}', at_);
    if (!skip("{") || close == std::string_view::npos) reject("\\p needs a name in braces");
    if (!skip("General_Category=")) skip("gc=");
    const std::string_view name = source_.substr(at_, close - at_);
    at_ = close + 1;
    if (name == "Any") return characters({{0, kLastCode}});
    if (name == "ASCII") return characters({{0, 0x7f}});
    const std::optional<CodeRanges> ranges = general_category(name);
    if (!ranges) unsupported(fmt::format("{}, which is no general category,", quote(name)));
    return characters(*ranges);
  }

  WorkBudget& budget_;
};

}  // namespace

RegexNode read_regex(std::string_view pattern, WorkBudget& budget) {
  return RegexReader(pattern, budget).read();
}

}  // namespace puna
