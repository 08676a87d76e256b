#pragma once

#include <initializer_list>
#include <map>

#include "text/jinja/lexer.h"
#include "text/jinja/parser.h"

namespace puna::jinja {

// The half of the parser that reads what is inside tags.
class ExpressionParser {
 protected:
  // One level of brackets or blocks.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --parser_.nesting_; }

   private:
    ExpressionParser& parser_;
  };

  ExpressionParser(std::string_view source, size_t& offset);

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& advance();
  // `word` is a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Lexeme& expect(Lexeme::Kind kind, std::string_view wanted);
  [[noreturn]] void unexpected(std::string_view wanted) const;
  // Whether another item follows in a list that has `count` so far; if not, takes `closer`.
  bool more_items(size_t count, std::string_view closer);

  Node* make(Syntax kind, size_t offset, std::initializer_list<Node*> children = {});
  Node* make_named(Syntax kind, const Lexeme& name, std::initializer_list<Node*> children = {});
  Node* variable(const Lexeme& name);

  Node* expression();
  Node* expression_list(bool with_conditional = true);  // `a, b` is a tuple
  Node* filter(Node* input);

  Program program_;
  size_t& offset_;
  Vector<uint32_t> reads_;  // the name of each variable in the expressions so far

 private:
  Node* disjunction();
  Node* conjunction();
  Node* negation();
  Node* comparison();
  Node* binary(int level);
  Node* unary(bool with_filters);
  Node* primary();
  Node* postfix(Node* node);
  Node* subscript(Node* object);
  Node* test(Node* input);
  Node* with_arguments(Node* call);
  uint32_t intern(std::string_view name);

  Vector<Lexeme> lexemes_;
  size_t next_ = 0;
  int nesting_ = 0;
  std::map<std::string_view, uint32_t> indices_;
};

}  // namespace puna::jinja
