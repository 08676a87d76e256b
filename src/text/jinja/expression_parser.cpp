#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/error.h"

namespace puna::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr int kMaxNesting = 100;

struct Spelling {
  std::string_view word;
  Operator op;
  int level;  // higher binds tighter; 0 is a comparison
};

constexpr int kTightest = 4;
constexpr Spelling kOperators[] = {
    {"==", Operator::equal, 0},        {"!=", Operator::not_equal, 0},
    {"<", Operator::less, 0},          {"<=", Operator::less_equal, 0},
    {">", Operator::greater, 0},       {">=", Operator::greater_equal, 0},
    {"in", Operator::in, 0},           {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},      {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},      {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3}, {"%", Operator::modulo, 3},
    {"**", Operator::power, 4},
};

std::optional<Operator> operator_of(const Lexeme& lexeme, int level) {
  for (const Spelling& entry : kOperators) {
    if (entry.level == level && entry.word == lexeme.spelling) return entry.op;
  }
  return std::nullopt;
}

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True") return Value::boolean(true);
  if (name == "false" || name == "False") return Value::boolean(false);
  if (name == "none" || name == "None") return Value::none();
  return std::nullopt;
}

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : parser_(parser) {
  if (++parser.nesting_ > kMaxNesting) {
    fail("the template nests deeper than the limit of {} levels", kMaxNesting);
  }
}

ExpressionParser::ExpressionParser(std::string_view source, size_t& offset)
    : offset_(offset), lexemes_(lex(source, offset)) {
  for (const char* name : {"varargs", "kwargs", "caller", "loop"}) intern(name);
  offset_ = peek().offset;
}

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::advance() {
  const Lexeme& taken = peek();
  ++next_;
  offset_ = peek().offset;
  return taken;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  return peek(ahead).kind != Kind::text && peek(ahead).spelling == word;
}

bool ExpressionParser::accept(std::string_view word) {
  const bool found = at(word);
  if (found) advance();
  return found;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(quote(word));
}

const Lexeme& ExpressionParser::expect(Kind kind, std::string_view wanted) {
  if (peek().kind != kind) unexpected(wanted);
  return advance();
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  fail("expected {}, not {}", wanted,
       peek().kind == Kind::end ? "the end of the template" : quote(peek().spelling));
}

bool ExpressionParser::more_items(size_t count, std::string_view closer) {
  if (count > 0 && !at(closer) && !accept(",")) unexpected("',' or " + quote(closer));
  return !accept(closer);
}

Node* ExpressionParser::make(Syntax kind, size_t offset, std::initializer_list<Node*> children) {
  return &program_.nodes.emplace_back(Node{.kind = kind, .offset = offset, .children = children});
}

Node* ExpressionParser::make_named(Syntax kind, const Lexeme& name,
                                   std::initializer_list<Node*> children) {
  Node* node = make(kind, name.offset, children);
  node->value = Text(name.spelling);
  return node;
}

uint32_t ExpressionParser::intern(std::string_view name) {
  const auto [entry, added] = indices_.emplace(name, uint32_t(program_.names.size()));
  if (added) program_.names.push_back(name);
  return entry->second;
}

Node* ExpressionParser::variable(const Lexeme& name) {
  if (named_constant(name.spelling)) fail("cannot assign to {}", quote(name.spelling));
  Node* node = make(Syntax::variable, name.offset);
  node->name = intern(name.spelling);
  return node;
}

Node* ExpressionParser::expression_list(bool with_conditional) {
  const auto item = [&] { return with_conditional ? expression() : disjunction(); };
  Node* first = item();
  if (!at(",")) return first;
  Node* tuple = make(Syntax::tuple, first->offset, {first});
  while (accept(",") && peek().kind != Kind::close && !at(")")) tuple->children.push_back(item());
  return tuple;
}

Node* ExpressionParser::expression() {
  const Nesting nesting(*this);
  Node* node = disjunction();
  while (at("if")) {
    const size_t offset = advance().offset;
    node = make(Syntax::conditional, offset,
                {node, disjunction(), accept("else") ? expression() : nullptr});
  }
  return node;
}

Node* ExpressionParser::disjunction() {
  Node* node = conjunction();
  while (accept("or")) node = make(Syntax::logical_or, node->offset, {node, conjunction()});
  return node;
}

Node* ExpressionParser::conjunction() {
  Node* node = negation();
  while (accept("and")) node = make(Syntax::logical_and, node->offset, {node, negation()});
  return node;
}

Node* ExpressionParser::negation() {
  if (!at("not")) return comparison();
  const Nesting nesting(*this);
  const size_t offset = advance().offset;
  return make(Syntax::logical_not, offset, {negation()});
}

Node* ExpressionParser::comparison() {
  Node* first = binary(1);
  Node* chain = nullptr;
  for (;;) {
    const bool not_in = at("not") && at("in", 1);
    const auto op = not_in ? Operator::not_in : operator_of(peek(), 0);
    if (!op) return chain ? chain : first;
    const size_t offset = advance().offset;
    if (not_in) advance();
    if (!chain) chain = make(Syntax::comparison, offset, {first});
    Node* link = make(Syntax::link, offset, {binary(1)});
    link->op = *op;
    chain->children.push_back(link);
  }
}

Node* ExpressionParser::binary(int level) {
  if (level > kTightest) return unary(true);
  Node* node = binary(level + 1);
  while (const auto op = operator_of(peek(), level)) {
    const size_t offset = advance().offset;
    node = make(Syntax::binary, offset, {node, binary(level + 1)});
    node->op = *op;
  }
  return node;
}

Node* ExpressionParser::unary(bool with_filters) {
  Node* node = nullptr;
  if (at("-") || at("+")) {
    const Nesting nesting(*this);
    const Lexeme& sign = advance();
    node = make(sign.spelling == "-" ? Syntax::negative : Syntax::positive, sign.offset,
                {unary(false)});
  } else {
    node = postfix(primary());
  }
  while (with_filters) {
    if (accept("|")) {
      node = filter(node);
    } else if (accept("is")) {
      node = test(node);
    } else if (at("(")) {
      node = with_arguments(make(Syntax::call, node->offset, {node}));
    } else {
      break;
    }
  }
  return node;
}

Node* ExpressionParser::primary() {
  const size_t offset = peek().offset;
  if (peek().kind == Kind::name && !named_constant(peek().spelling)) {
    Node* node = variable(advance());
    reads_.push_back(node->name);
    return node;
  }
  if (peek().kind == Kind::name || peek().kind == Kind::literal) {
    Node* node = make(Syntax::constant, offset);
    const Lexeme& lexeme = advance();
    node->value = named_constant(lexeme.spelling).value_or(lexeme.value);
    while (node->value.is(Type::string) && peek().value.is(Type::string)) {
      node->value = apply(Operator::add, node->value, advance().value);
    }
    return node;
  }
  if (accept("(")) {
    Node* node = at(")") ? make(Syntax::tuple, offset) : expression_list();
    expect(")");
    return node;
  }
  if (!at("[") && !at("{")) unexpected("an expression");
  const bool is_dict = advance().spelling == "{";
  Node* node = make(is_dict ? Syntax::dict : Syntax::list, offset);
  while (more_items(node->children.size(), is_dict ? "}" : "]")) {
    node->children.push_back(expression());
    if (!is_dict) continue;
    expect(":");
    node->children.push_back(expression());
  }
  return node;
}

Node* ExpressionParser::postfix(Node* node) {
  for (;;) {
    if (at("(")) {
      node = with_arguments(make(Syntax::call, node->offset, {node}));
    } else if (at("[")) {
      node = subscript(node);
    } else if (!accept(".")) {
      return node;
    } else if (peek().value.is(Type::integer)) {
      const size_t offset = peek().offset;
      node = make(Syntax::item, offset, {node, primary()});
    } else {
      node = make_named(Syntax::attribute, expect(Kind::name, "a name"), {node});
    }
  }
}

Node* ExpressionParser::subscript(Node* object) {
  const auto bound = [&] { return at(":") || at("]") ? nullptr : expression(); };
  const size_t offset = advance().offset;
  Node* start = at(":") ? nullptr : expression();
  Node* node = accept(":") ? make(Syntax::slice, offset,
                                  {object, start, bound(), accept(":") ? bound() : nullptr})
                           : make(Syntax::item, offset, {object, start});
  expect("]");
  return node;
}

Node* ExpressionParser::filter(Node* input) {
  Node* node = make_named(Syntax::filter, expect(Kind::name, "a filter"), {input});
  return at("(") ? with_arguments(node) : node;
}

Node* ExpressionParser::test(Node* input) {
  const bool negated = accept("not");
  Node* node = make_named(Syntax::test, expect(Kind::name, "a test"), {input});
  const bool at_operand =
      peek().kind == Kind::name || peek().kind == Kind::literal || at("[") || at("{");
  if (at("(")) {
    with_arguments(node);
  } else if (at_operand && !at("else") && !at("or") && !at("and")) {
    node->children.push_back(postfix(primary()));
  }
  return negated ? make(Syntax::logical_not, node->offset, {node}) : node;
}

Node* ExpressionParser::with_arguments(Node* call) {
  expect("(");
  while (more_items(call->children.size() - 1, ")")) {
    if (at("*") || at("**")) {
      const Lexeme& stars = advance();
      const Syntax kind = stars.spelling == "*" ? Syntax::spread : Syntax::spread_named;
      call->children.push_back(make(kind, stars.offset, {expression()}));
    } else if (peek().kind == Kind::name && at("=", 1)) {
      const Lexeme& name = advance();
      advance();
      call->children.push_back(make_named(Syntax::named, name, {expression()}));
    } else {
      if (call->children.back()->kind == Syntax::named) unexpected("a named argument");
      call->children.push_back(expression());
    }
  }
  return call;
}

}  // namespace puna::jinja
