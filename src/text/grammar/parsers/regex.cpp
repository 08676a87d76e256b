#include "text/grammar/parsers/regex.h"

#include "text/grammar/code_ranges.h"
#include "text/grammar/expression_store.h"
#include "text/grammar/parsers/regex_syntax.h"

namespace puna {
namespace {

// A repeat with an assertion inside is written out, up to this many times.
constexpr int kMaxUnrolled = 64;

// What may follow from some point to the end of the text. Compiling right to left with this, `$`
// and look-aheads become intersections, and `^` keeps only `at_start`.
struct Rest {
  Expr at_start;  // if the point is the start of the text
  Expr later;
};

class RegexCompiler {
 public:
  RegexCompiler(Expressions& expressions, std::string_view pattern, const RegexOptions& options)
      : make_(expressions), pattern_(pattern), options_(options) {}

  Expr compile() {
    const RegexNode whole = read_regex(pattern_, make_.store().budget);
    const Expr margin = options_.searches ? any_text() : Expr::empty_text;
    const Rest match = then(whole, {margin, margin}, options_.is_generous);
    if (match.at_start == match.later) return make_.sequence({margin, match.later});
    if (!options_.searches) return match.at_start;
    return make_.either({match.at_start, make_.sequence({any_character(), margin, match.later})});
  }

 private:
  Expr spell(const CodeRanges& ranges) {
    if (ranges.empty()) return Expr::nothing;
    std::vector<uint32_t> key;
    for (const CodeRange range : ranges) {
      key.insert(key.end(), {uint32_t(range.first), uint32_t(range.last)});
    }
    make_.store().budget.spend(ranges.size());
    const auto [id, is_new] = class_ids_.add(key);
    if (is_new) {
      spellings_.push_back(options_.spell ? options_.spell(ranges) : make_.character_of(ranges));
    }
    return spellings_[id];
  }

  Expr any_character() { return spell({{0, kLastCode}}); }
  Expr any_text() { return make_.repeat(any_character(), 0); }

  // What a node matches away from both ends of the text. It must hold no look-ahead.
  Expr inner(const RegexNode& node, bool is_generous) {
    make_.store().budget.spend(2 + node.python.size());
    std::vector<Expr> parts;
    for (const RegexNode& part : node.parts) parts.push_back(inner(part, is_generous));
    switch (node.kind) {
      case RegexNode::characters:
        return spell(is_generous ? union_of(node.ecma, node.python)
                                 : intersection_of(node.ecma, node.python));
      case RegexNode::sequence: return make_.sequence(parts);
      case RegexNode::either: return make_.either(parts);
      case RegexNode::repeat: return make_.repeat(parts[0], node.least, node.most);
      default: return Expr::nothing;
    }
  }

  Rest then(Expr head, Rest rest) {
    const Expr later = make_.sequence({head, rest.later});
    if (rest.at_start == rest.later || !make_.contains(head, "")) return {later, later};
    const Expr moved_on = make_.sequence({make_.without(head, Expr::empty_text), rest.later});
    return {make_.either({rest.at_start, moved_on}), later};
  }

  Rest either(Rest a, Rest b) {
    return {make_.either({a.at_start, b.at_start}), make_.either({a.later, b.later})};
  }

  Rest both(Rest a, Rest b) {
    return {make_.both(a.at_start, b.at_start), make_.both(a.later, b.later)};
  }

  Rest then(const RegexNode& node, Rest rest, bool is_generous) {
    make_.store().budget.spend(4);
    if (!node.has_anchor && !node.has_look_ahead) return then(inner(node, is_generous), rest);
    switch (node.kind) {
      case RegexNode::start: return {rest.at_start, Expr::nothing};
      case RegexNode::end: {
        // Python's also matches before a last line feed.
        const Expr end = is_generous ? make_.repeat(spell({{'\n', '\n'}}), 0, 1) : Expr::empty_text;
        return both(rest, {end, end});
      }
      case RegexNode::ahead:
        return both(rest, then(node.parts[0], {any_text(), any_text()}, is_generous));
      case RegexNode::not_ahead: {
        const Rest banned = then(node.parts[0], {any_text(), any_text()}, !is_generous);
        return {make_.without(rest.at_start, banned.at_start),
                make_.without(rest.later, banned.later)};
      }
      case RegexNode::either: {
        Rest options = {Expr::nothing, Expr::nothing};
        for (const RegexNode& part : node.parts) {
          options = either(options, then(part, rest, is_generous));
        }
        return options;
      }
      case RegexNode::repeat: return then_repeated(node, rest, is_generous);
      default:
        for (size_t i = node.parts.size(); i-- > 0;) rest = then(node.parts[i], rest, is_generous);
        return rest;
    }
  }

  Rest then_repeated(const RegexNode& node, Rest rest, bool is_generous) {
    const RegexNode& part = node.parts[0];
    const bool is_long = node.most == kUnbounded || node.most > kMaxUnrolled;
    if (node.least > kMaxUnrolled || (is_long && node.has_look_ahead)) {
      throw Refusal(fmt::format(
          "the pattern {}: {} inside a repeat of more than {} turns is not supported",
          quote(pattern_), node.has_look_ahead ? "a look-ahead" : "an anchor", kMaxUnrolled));
    }
    const int spare = node.most == kUnbounded ? kUnbounded : node.most - node.least;
    const auto maybe_then = [&](Rest after) {
      return either(rest, then(part, after, is_generous));
    };
    Rest result = rest;
    if (node.has_look_ahead || (spare != kUnbounded && spare <= 3)) {
      for (int i = 0; i < spare; ++i) result = maybe_then(result);
    } else {
      // Of the turns that read something, only the first can meet `^`. Only the last can meet `$`,
      // or the last two where it may stand before a line feed.
      const int last_turns = is_generous ? 2 : 1;
      for (int i = 0; i < last_turns; ++i) result = maybe_then(result);
      const int middle_turns = spare == kUnbounded ? kUnbounded : spare - 1 - last_turns;
      result = maybe_then(then(make_.repeat(inner(part, is_generous), 0, middle_turns), result));
    }
    for (int i = 0; i < node.least; ++i) result = then(part, result, is_generous);
    return result;
  }

  Expressions& make_;
  std::string_view pattern_;
  const RegexOptions& options_;
  Interner class_ids_;
  std::vector<Expr> spellings_;
};

}  // namespace

Expr parse_regex(Expressions& expressions, std::string_view pattern, const RegexOptions& options) {
  return RegexCompiler(expressions, pattern, options).compile();
}

}  // namespace puna
