#include "text/tokenizer/patterns/nfa.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/utf8.h"

namespace puna {
namespace {

constexpr size_t kMaxNfaNodes = 4096;
constexpr int kUnbounded = -1;

struct NotAnNfa {};

struct Term {
  enum Kind { atom, ahead, not_ahead, sequence, either, repeat } kind = sequence;
  uint8_t atom_index = 0;
  std::vector<Term> parts;
  int least = 0;
  int most = 0;
  enum Greed { greedy, lazy, possessive } greed = greedy;

  bool may_be_empty() const {
    switch (kind) {
      case atom: return false;
      case sequence: return std::ranges::all_of(parts, &Term::may_be_empty);
      case either: return std::ranges::any_of(parts, &Term::may_be_empty);
      case repeat: return least == 0;  // a repeated term is never empty itself
      default: return true;
    }
  }
};

// PCRE2 has accepted the pattern, so brackets are balanced and nest at most 250 deep.
class NfaBuilder {
 public:
  explicit NfaBuilder(std::string_view pattern) : rest_(pattern) {}

  Nfa build() && {
    const Term whole = read_either(false);
    if (!rest_.empty() || whole.may_be_empty()) throw NotAnNfa();
    nfa_.start = compile(whole, add({Nfa::Node::match}));
    return std::move(nfa_);
  }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  // One term alone stands for itself.
  static Term simplified(Term term) {
    if (term.parts.size() == 1) return std::move(term.parts[0]);
    return term;
  }

  Term read_either(bool ignores_case) {
    Term either{Term::either};
    do {
      Term sequence;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(read_repeat(read_group_or_atom(ignores_case)));
      }
      either.parts.push_back(simplified(std::move(sequence)));
    } while (take("|"));
    return simplified(std::move(either));
  }

  Term read_group_or_atom(bool ignores_case) {
    if (!take("(")) return read_atom(ignores_case);
    const Term::Kind kind = take("?=") ? Term::ahead : take("?!") ? Term::not_ahead : Term::either;
    if (kind == Term::either && !take("?:")) {
      ignores_case = take("?i:") || (!take("?-i:") && ignores_case);
    }
    Term term = read_either(ignores_case);
    if (!take(")")) throw NotAnNfa();
    if (kind == Term::either) return term;
    if (term.kind != Term::atom) throw NotAnNfa();
    return {kind, term.atom_index};
  }

  size_t escape_size() const {
    if (rest_.size() < 2) throw NotAnNfa();
    const std::string_view name = rest_.substr(1, 2);
    if (name == "p{" || name == "P{" || name == "x{") return rest_.find('}') + 1;
    if (name[0] == 'x') {
      return std::min({size_t{4}, rest_.size(), rest_.find_first_not_of(kHexDigits, 2)});
    }
    if (std::isalnum(uint8_t(name[0])) && kClassEscapes.find(name[0]) == name.npos) {
      throw NotAnNfa();
    }
    return 1 + first_character(rest_.substr(1)).size;
  }

  size_t class_size() const {
    size_t size = rest_.starts_with("[^") ? 2 : 1;
    if (rest_.substr(size).starts_with(']')) throw NotAnNfa();
    while (size < rest_.size() && rest_[size] != ']') size += rest_[size] == '\\' ? 2 : 1;
    return size + 1;
  }

  Term read_atom(bool ignores_case) {
    if (std::string_view("^$*+?{").find(rest_[0]) != rest_.npos) throw NotAnNfa();
    const size_t size = rest_[0] == '\\'  ? escape_size()
                        : rest_[0] == '[' ? class_size()
                                          : first_character(rest_).size;
    if (size == 0 || size > rest_.size()) throw NotAnNfa();
    const std::string atom =
        std::string(ignores_case ? "(?i:" : "(?:").append(rest_.substr(0, size)) + ')';
    rest_.remove_prefix(size);
    const auto index = size_t(std::ranges::find(nfa_.atoms, atom) - nfa_.atoms.begin());
    if (index == Nfa::kMaxAtoms) throw NotAnNfa();
    if (index == nfa_.atoms.size()) nfa_.atoms.push_back(atom);
    return {Term::atom, uint8_t(index)};
  }

  int read_count() {
    unsigned count = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), count);
    if (error != std::errc() || count > kMaxNfaNodes) throw NotAnNfa();
    rest_.remove_prefix(size_t(end - rest_.data()));
    return int(count);
  }

  Term read_repeat(Term term) {
    Term repeat{.kind = Term::repeat, .most = kUnbounded};
    if (take("+")) {
      repeat.least = 1;
    } else if (take("?")) {
      repeat.most = 1;
    } else if (take("{")) {
      repeat.least = read_count();
      repeat.most = !take(",") ? repeat.least : rest_.starts_with('}') ? kUnbounded : read_count();
      if (!take("}") || repeat.most == 0) throw NotAnNfa();
    } else if (!take("*")) {
      return term;
    }
    repeat.greed = take("?") ? Term::lazy : take("+") ? Term::possessive : Term::greedy;
    if (term.may_be_empty() || (repeat.greed == Term::possessive && term.kind != Term::atom)) {
      throw NotAnNfa();
    }
    repeat.parts.push_back(std::move(term));
    return repeat;
  }

  uint16_t add(Nfa::Node node) {
    if (nfa_.nodes.size() == kMaxNfaNodes) throw NotAnNfa();
    nfa_.nodes.push_back(node);
    return uint16_t(nfa_.nodes.size() - 1);
  }

  // Returns the first node of `term`, whose last ones lead to `next`.
  uint16_t compile(const Term& term, uint16_t next) {
    switch (term.kind) {
      case Term::atom: return add({Nfa::Node::take, term.atom_index, next});
      case Term::ahead: return add({Nfa::Node::ahead, term.atom_index, next});
      case Term::not_ahead: return add({Nfa::Node::not_ahead, term.atom_index, next});
      case Term::repeat: return compile_repeat(term, next);
      case Term::sequence:
        for (size_t i = term.parts.size(); i-- > 0;) next = compile(term.parts[i], next);
        return next;
      case Term::either: break;
    }
    uint16_t first = compile(term.parts.back(), next);
    for (size_t i = term.parts.size() - 1; i-- > 0;) {
      first = add({Nfa::Node::choice, 0, compile(term.parts[i], next), first});
    }
    return first;
  }

  uint16_t compile_repeat(const Term& term, uint16_t next) {
    const Term& body = term.parts[0];
    // A possessive repeat stops early only where its atom does not match.
    const uint16_t stop =
        term.greed == Term::possessive ? add({Nfa::Node::not_ahead, body.atom_index, next}) : next;
    const auto once_more_or_stop = [&](uint16_t after) {
      const uint16_t more = compile(body, after);
      return term.greed == Term::lazy ? Nfa::Node{Nfa::Node::choice, 0, stop, more}
                                      : Nfa::Node{Nfa::Node::choice, 0, more, stop};
    };
    if (term.most == kUnbounded) {
      next = add({});
      const Nfa::Node loop = once_more_or_stop(next);
      nfa_.nodes[next] = loop;
    }
    for (int i = term.least; i < term.most; ++i) next = add(once_more_or_stop(next));
    for (int i = 0; i < term.least; ++i) next = compile(body, next);
    return next;
  }

  static constexpr std::string_view kHexDigits = "0123456789ABCDEFabcdef";
  static constexpr std::string_view kClassEscapes = "sSdDtnrfae";

  std::string_view rest_;
  Nfa nfa_;
};

}  // namespace

std::optional<Nfa> Nfa::from_pcre2(std::string_view pattern) {
  try {
    return NfaBuilder(pattern).build();
  } catch (const NotAnNfa&) {
    return std::nullopt;
  }
}

}  // namespace puna
