// The syntax is that of llama.cpp's grammars/README.md and its parser.

#include "text/grammar/parsers/gbnf_syntax.h"

#include <cctype>
#include <map>

#include "text/grammar/code_ranges.h"
#include "text/grammar/expression_store.h"
#include "text/grammar/parsers/cursor.h"

namespace puna {
namespace {

constexpr int kMaxNesting = 256;
constexpr int kMaxStackedRepeats = 4;

class GbnfReader : SourceCursor {
 public:
  GbnfReader(std::string_view source, Expressions& expressions, const Tokenizer& tokenizer)
      : SourceCursor(source), make_(expressions), tokenizer_(tokenizer) {}

  std::vector<GbnfNode> read() {
    skip("\xef\xbb\xbf");
    source_ = rest();
    at_ = 0;
    rule_named("root");
    for (skip_space(true); !at_end(); skip_space(true)) definition();
    if (!rules_[0].body) throw Refusal("the grammar has no rule named root");
    std::vector<GbnfNode> bodies;
    for (Rule& rule : rules_) {
      at_ = rule.first_use;
      if (!rule.body) reject(fmt::format("the rule {} is not defined", quote(rule.name)));
      bodies.push_back(std::move(*rule.body));
    }
    return bodies;
  }

 private:
  struct Rule {
    std::string_view name;
    size_t first_use;
    std::optional<GbnfNode> body;
  };

  [[noreturn]] void reject(std::string_view problem) const {
    int line = 1, column = 1;
    for (const char byte : source_.substr(0, at_)) {
      line += byte == '\n';
      column = byte == '\n' ? 1 : column + ((byte & 0xc0) != 0x80);
    }
    throw Refusal(fmt::format("the grammar, at line {}, column {}: {}", line, column, problem));
  }

  [[noreturn]] void expected(std::string_view what) const {
    const std::string_view line = rest().substr(0, rest().find_first_of("\r\n"));
    reject(fmt::format("expected {}, but found {}", what,
                       line.empty() ? "the end of the line" : quote(line)));
  }

  void expect(std::string_view text) {
    if (!skip(text)) expected(text);
  }

  void skip_space(bool lines_too) {
    while (sees_one_of(lines_too ? " \t#\r\n" : " \t#")) {
      at_ =
          sees_one_of("#") ? std::min(source_.find_first_of("\r\n", at_), source_.size()) : at_ + 1;
    }
  }

  bool sees_name() const {
    return !at_end() && (std::isalnum(uint8_t(source_[at_])) || sees_one_of("-_"));
  }

  size_t rule_named(std::string_view name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, rules_.size());
    if (is_new) rules_.push_back({name, at_ - name.size(), {}});
    return entry->second;
  }

  size_t take_rule() {
    const size_t start = at_;
    while (sees_name()) ++at_;
    if (at_ == start) expected("a rule's name");
    return rule_named(source_.substr(start, at_ - start));
  }

  // As in llama.cpp, a later definition replaces an earlier one.
  void definition() {
    const size_t rule = take_rule();
    skip_space(false);
    expect("::=");
    GbnfNode body = alternatives(0);
    if (!at_end() && !sees_one_of("\r\n")) expected("the end of the rule");
    rules_[rule].body = std::move(body);
  }

  GbnfNode alternatives(int depth) {
    GbnfNode options = {.kind = GbnfNode::either};
    do {
      make_.store().budget.spend(8);
      skip_space(true);
      GbnfNode& terms = options.parts.emplace_back();
      while (sees_name() || sees_one_of("\"[<!(.")) terms.parts.push_back(term(depth));
    } while (skip("|"));
    return options;
  }

  GbnfNode term(int depth) {
    const bool is_nested = depth > 0;
    make_.store().budget.spend(8);
    GbnfNode node = atom(depth);
    skip_space(is_nested);
    for (int repeats = 1; sees_one_of("*+?{"); ++repeats) {
      if (repeats > kMaxStackedRepeats) reject("too many repeats follow one another");
      make_.store().budget.spend(8);
      GbnfNode repeat = counts(is_nested);
      repeat.parts.push_back(std::move(node));
      node = std::move(repeat);
      skip_space(is_nested);
    }
    return node;
  }

  GbnfNode counts(bool is_nested) {
    GbnfNode repeat = {.kind = GbnfNode::repeat, .most = kUnbounded};
    if (skip("+")) {
      repeat.least = 1;
    } else if (skip("?")) {
      repeat.most = 1;
    } else if (!skip("*")) {
      expect("{");
      skip_space(is_nested);
      repeat.least = repeat.most = number();
      skip_space(is_nested);
      if (skip(",")) {
        skip_space(is_nested);
        repeat.most = sees_digit() ? number() : kUnbounded;
        skip_space(is_nested);
      }
      if (repeat.most != kUnbounded && repeat.most < repeat.least) {
        reject("the counts are out of order");
      }
      expect("}");
    }
    return repeat;
  }

  int32_t number() {
    const std::optional<int32_t> value = take_number();
    if (!value) expected(sees_digit() ? "a number below 2^31" : "a number");
    return *value;
  }

  GbnfNode atom(int depth) {
    const auto text = [](Expr bytes) { return GbnfNode{.kind = GbnfNode::text, .bytes = bytes}; };
    if (skip("\"")) return text(literal());
    if (skip("[")) return text(character_class());
    if (skip(".")) return text(make_.character_of({{0, kLastCode}}));
    if (sees_one_of("<!")) {
      const bool is_negated = skip("!");
      return {.kind = GbnfNode::tokens, .token_set = {token_ids(is_negated), is_negated}};
    }
    if (!skip("(")) return {.kind = GbnfNode::reference, .rule = take_rule()};
    if (depth == kMaxNesting) reject(fmt::format("groups nest more than {} deep", kMaxNesting));
    GbnfNode group = alternatives(depth + 1);
    expect(")");
    return group;
  }

  Expr literal() {
    const size_t open = at_ - 1;
    std::string bytes;
    while (!closes("\"", open)) {
      const int32_t code = character();
      if (code >= 0xd800 && code <= 0xdfff) reject("a surrogate is no character; use \\U");
      append_character(bytes, code);
    }
    return make_.bytes(bytes);
  }

  Expr character_class() {
    const size_t open = at_ - 1;
    const bool is_negated = skip("^");
    CodeRanges ranges;
    while (!closes("]", open)) {
      const int32_t first = character();
      const int32_t last = !rest().starts_with("-]") && skip("-") ? character() : first;
      if (last < first) reject("a range is out of order");
      make_.store().budget.spend(2);
      ranges.push_back({first, last});
    }
    return make_.character_of(is_negated ? complement_of(merged(ranges)) : merged(ranges));
  }

  bool closes(std::string_view closer, size_t open) {
    if (!at_end()) return skip(closer);
    at_ = open;
    reject(fmt::format("this {} has no closing {}", source_[open], closer));
  }

  int32_t character() {
    if (skip("\r\n")) return '\n';
    if (!skip("\\")) {
      const std::optional<int32_t> code = take_character();
      if (!code) expected("a character in UTF-8");
      return *code;
    }
    if (skip("t")) return '\t';
    if (skip("r")) return '\r';
    if (skip("n")) return '\n';
    if (sees_one_of("\\\"[]-")) return source_[at_++];
    const size_t digits = skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    if (digits == 0) expected("one of x u U t r n \\ \" [ ] - after the backslash");
    const std::optional<int32_t> code = take_hex(digits);
    if (!code || *code > kLastCode) expected(fmt::format("a code point in {} hex digits", digits));
    return *code;
  }

  CodeRanges token_ids(bool is_negated) {
    const size_t open = at_;
    expect("<");
    const CodeRanges ids = skip("[") ? listed_tokens() : spelled_token(open);
    const std::span<const Token> ends = tokenizer_.end_tokens();
    if (!is_negated && ids.front().first == ids.back().last &&
        std::find(ends.begin(), ends.end(), ids[0].first) != ends.end()) {
      at_ = open;
      reject("this token ends the reply, and comes by itself after a match; leave it out");
    }
    return ids;
  }

  CodeRanges listed_tokens() {
    CodeRanges ids;
    do {
      make_.store().budget.spend(2);
      const Token first = number();
      const Token last = skip("-") ? number() : first;
      if (last < first) reject("a range is out of order");
      if (last >= tokenizer_.size()) {
        reject(fmt::format("token {} is past the vocabulary of {}", last, tokenizer_.size()));
      }
      ids.push_back({first, last});
    } while (skip(","));
    expect("]>");
    return merged(ids);
  }

  CodeRanges spelled_token(size_t open) {
    while (!closes(">", open)) ++at_;
    const std::string_view text = source_.substr(open, at_ - open);
    make_.store().budget.spend(64 + 8 * text.size());
    const std::vector<Token> ids = tokenizer_.encode(text, {.add_ends = false, .special = true});
    if (ids.size() != 1) {
      at_ = open;
      reject(fmt::format("{} is not one token of this model", quote(text)));
    }
    return {{ids[0], ids[0]}};
  }

  Expressions& make_;
  const Tokenizer& tokenizer_;
  std::vector<Rule> rules_;
  std::map<std::string_view, size_t> numbers_;
};

}  // namespace

std::vector<GbnfNode> read_gbnf(std::string_view source, Expressions& expressions,
                                const Tokenizer& tokenizer) {
  return GbnfReader(source, expressions, tokenizer).read();
}

}  // namespace puna
