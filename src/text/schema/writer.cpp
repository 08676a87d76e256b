#include "text/schema/writer.h"

#include <algorithm>

#include "text/grammar/parsers/regex.h"
#include "text/schema/numbers.h"

namespace puna::schema {
namespace {

// A space, or one new line and its indent. More would let a model fill its reply with blanks.
constexpr std::string_view kSpace = R"((?: |\r?\n[ \t]{0,80})?)";
// Past these, what is left becomes any value, while the grammar still has room for that.
constexpr size_t kMaxValues = 50'000;
constexpr size_t kMaxAlternatives = 300'000;
constexpr size_t kMaxKeptNumbers = 64;

}  // namespace

Writer::Writer(Grammar& grammar, SchemaOptions options, Formulas& formulas, Strings& strings,
               Solver& solver, Unenforced& unenforced)
    : grammar_(grammar),
      expressions_(grammar.expressions),
      options_(std::move(options)),
      formulas_(formulas),
      strings_(strings),
      solver_(solver),
      unenforced_(unenforced) {
  const bool is_spaced = !options_.raw_strings;
  const Expr space = is_spaced ? parse_regex(expressions_, kSpace) : Expr::empty_text;
  const auto joined = [&](const std::vector<Expr>& parts) {
    return text(expressions_.sequence(parts));
  };
  const auto brackets = [&](std::string_view opening, std::string_view closing) {
    const Expr open = expressions_.bytes(opening);
    const Expr close = expressions_.bytes(closing);
    return Brackets{joined({open, space}), joined({space, close}), joined({open, space, close})};
  };
  comma_ = joined({expressions_.bytes(","), space});
  colon_ = text(parse_regex(expressions_, is_spaced ? " ?: ?" : ":"));
  square_ = brackets("[", "]");
  curly_ = brackets("{", "}");
  if (options_.raw_strings) mark_live(options_.raw_strings->quote);
  // The fallbacks are written while there is budget for them.
  if (options_.relaxes) {
    write(Term::anything);
    write(formulas_.any_object());
  }
}

std::optional<Symbol> Writer::write(Term term) {
  const Symbol symbol = value(term);
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Term next = waiting_.front();
    const Symbol rule = values_.at(next);
    if (!fill(rule, solver_.shapes(next))) {
      unenforced_.report({}, "the schema is too large");
      add(rule, {value(formulas_.fallback(next))});
    }
  }
  return live_.contains(symbol) ? std::optional(symbol) : std::nullopt;
}

Symbol Writer::value(Term term) {
  term = formulas_.unwrapped(term);
  const auto [found, is_new] = values_.try_emplace(term);
  if (is_new) {
    found->second = grammar_.new_rule();
    waiting_.push_back(term);
  }
  return found->second;
}

bool Writer::fill(Symbol rule, const Shapes& shapes) {
  std::vector<Expr> bare;
  std::vector<Expr> strings;
  for (const Shape& shape : shapes) {
    if (values_.size() > kMaxValues || pending_.size() > kMaxAlternatives) return false;
    if (const auto* constant = std::get_if<Constant>(&shape)) {
      bare.push_back(expressions_.bytes(constant->text));
    } else if (const auto* number = std::get_if<NumberShape>(&shape)) {
      const auto known = std::ranges::find(numbers_, *number, &std::pair<NumberShape, Expr>::first);
      const bool is_new = known == numbers_.end();
      bare.push_back(is_new ? spell_numbers(expressions_, *number, unenforced_) : known->second);
      if (is_new && numbers_.size() < kMaxKeptNumbers) numbers_.emplace_back(*number, bare.back());
    } else if (const auto* string = std::get_if<StringShape>(&shape)) {
      strings.push_back(strings_.spell(*string, spelling()));
    } else if (const auto* array = std::get_if<ArrayShape>(&shape)) {
      try {
        add_array(rule, *array);
      } catch (const Solver::TooHard& limit) {
        unenforced_.report(limit.place, limit.reason);
        add_plain_array(rule, *array);
      }
    } else {
      try {
        add_object(rule, std::get<ObjectShape>(shape));
      } catch (const Solver::TooHard& limit) {
        unenforced_.report(limit.place, limit.reason);
        add(rule, {value(formulas_.any_object())});
      }
    }
  }
  if (!bare.empty()) add(rule, {text(expressions_.either(bare))});
  if (!strings.empty()) add(rule, {quoted(expressions_.either(strings))});
  return true;
}

Expr Writer::strings(Term term, Spelling spelling) {
  std::vector<Expr> options;
  for (const Shape& shape : solver_.shapes(term)) {
    const auto* string = std::get_if<StringShape>(&shape);
    if (string != nullptr) options.push_back(strings_.spell(*string, spelling));
  }
  return expressions_.either(options);
}

Symbol Writer::quoted(Expr strings) {
  if (const auto& raw = options_.raw_strings) {
    const Expr inside = expressions_.both(strings, expressions_.lacking({raw->quote_text}));
    return sequence({raw->quote, text(inside), raw->quote});
  }
  const Expr mark = expressions_.bytes("\"");
  return text(expressions_.sequence({mark, strings, mark}));
}

Symbol Writer::text(Expr set) {
  const Symbol symbol = grammar_.text(set);
  if (!live_.contains(symbol) && !expressions_.is_empty(set)) mark_live(symbol);
  return symbol;
}

Symbol Writer::sequence(std::vector<Symbol> parts) {
  const Symbol rule = grammar_.new_rule();
  add(rule, std::move(parts));
  return rule;
}

Symbol Writer::repeat(Symbol part, int least, int most) {
  const Symbol repeated = grammar_.repeat(part, least, most);
  if (least == 0 || live_.contains(part)) {
    mark_live(repeated);
  } else {
    awaited_[part].push_back(pending_.size());
    pending_.push_back({repeated, 1});
  }
  return repeated;
}

void Writer::add(Symbol rule, std::vector<Symbol> parts) {
  size_t missing = 0;
  for (const Symbol part : parts) {
    if (live_.contains(part)) continue;
    awaited_[part].push_back(pending_.size());
    ++missing;
  }
  pending_.push_back({rule, missing});
  if (missing == 0) mark_live(rule);
  grammar_.add_alternative(rule, std::move(parts));
}

void Writer::mark_live(Symbol symbol) {
  for (std::vector<Symbol> found{symbol}; !found.empty();) {
    const Symbol next = found.back();
    found.pop_back();
    if (!live_.insert(next).second) continue;
    const auto waiting = awaited_.extract(next);
    if (!waiting) continue;
    for (const size_t index : waiting.mapped()) {
      if (--pending_[index].missing == 0) found.push_back(pending_[index].rule);
    }
  }
}

}  // namespace puna::schema
