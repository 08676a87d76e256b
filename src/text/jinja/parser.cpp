// The half of the parser that reads tags and blocks.

#include "text/jinja/parser.h"

#include <array>
#include <set>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace puna::jinja {
namespace {

using Kind = Lexeme::Kind;

class Parser : ExpressionParser {
 public:
  Parser(std::string_view source, size_t& offset) : ExpressionParser(source, offset) {}

  Program run() {
    program_.root = statements({});
    return std::move(program_);
  }

 private:
  struct Place {
    bool in_branch = false;
    bool in_scope = false;  // any but the top level's
    bool in_loop = false;
  };

  // Reads up to a tag that starts with one of `enders`, and stops before that word.
  Node* statements(std::initializer_list<std::string_view> enders) {
    const Nesting nesting(*this);
    Node* block = make(Syntax::block, offset_);
    while (peek().kind != Kind::end) {
      const Lexeme& opener = advance();
      if (opener.kind == Kind::text) {
        Node* text = make(Syntax::constant, opener.offset);
        text->value = opener.value;
        block->children.push_back(output(text));
        continue;
      }
      for (std::string_view ender : enders) {
        if (opener.kind == Kind::block_open && at(ender)) return block;
      }
      block->children.push_back(opener.kind == Kind::block_open ? statement()
                                                                : output(expression_list()));
      end_tag();
    }
    if (enders.size() > 0) unexpected(quote(enders.end()[-1]));
    return block;
  }

  void end_tag() {
    expect(Kind::close, "the end of the tag");
    note_reads();
  }

  Node* body(Place place, std::initializer_list<std::string_view> enders) {
    accept(":");
    end_tag();
    const Place outer = std::exchange(place_, place);
    Node* block = statements(enders);
    place_ = outer;
    return block;
  }

  Node* scoped_body(std::string_view ender, bool in_loop) {
    Node* block = body({.in_scope = true, .in_loop = in_loop}, {ender});
    advance();
    return block;
  }

  void note_reads() {
    for (; noted_ < reads_.size(); ++noted_) {
      if (!place_.in_scope) known_at_top_.insert(reads_[noted_]);
      if (reads_[noted_] < kLoop) ++mentions_[reads_[noted_]];
    }
  }

  Node* output(Node* value) { return make(Syntax::output, value->offset, {value}); }

  Node* assignment(Node* target, Node* value) {
    note_reads();
    if (!place_.in_scope && target->kind == Syntax::variable &&
        known_at_top_.insert(target->name).second && !place_.in_branch) {
      program_.hidden.push_back(target->name);
    }
    return make(Syntax::assign, target->offset, {target, value});
  }

  Node* statement() {
    const Lexeme& tag = expect(Kind::name, "the name of a tag");
    const std::string_view name = tag.spelling;
    if (name == "if") return branch(tag);
    if (name == "for") return loop(tag);
    if (name == "set") return set();
    if (name == "with") return with(tag);
    if (name == "macro") {
      const Lexeme& macro_name = expect(Kind::name, "a name");
      return assignment(variable(macro_name), with_body(signature(macro_name, true), "endmacro"));
    }
    if (name == "call") return call_block(tag);
    if (name == "filter") return output(captured(true, "endfilter"));
    if (name == "generation") {
      return output(make(Syntax::capture, tag.offset, {scoped_body("endgeneration", false)}));
    }
    offset_ = tag.offset;
    if (name != "break" && name != "continue") {
      fail("the tag {} is not supported here", quote(name));
    }
    if (!place_.in_loop) {
      fail("{} needs a loop, with no macro or captured block between", quote(name));
    }
    return make(name == "break" ? Syntax::loop_break : Syntax::loop_continue, tag.offset);
  }

  Node* branch(const Lexeme& tag) {
    Place inside = place_;
    inside.in_branch = true;
    Node* node = make(Syntax::branch, tag.offset);
    do {
      node->children.push_back(expression_list(false));
      node->children.push_back(body(inside, {"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) node->children.push_back(body(inside, {"endif"}));
    advance();
    return node;
  }

  Node* single_target() {
    if (accept("(")) {
      Node* node = target();
      expect(")");
      return node;
    }
    Node* node = variable(expect(Kind::name, "a name"));
    return accept(".") ? make_named(Syntax::attribute, expect(Kind::name, "a name"), {node}) : node;
  }

  Node* target() {
    const Nesting nesting(*this);
    Node* first = single_target();
    if (!at(",")) return first;
    Node* tuple = make(Syntax::tuple, first->offset, {first});
    while (accept(",") && !at(")")) tuple->children.push_back(single_target());
    return tuple;
  }

  Node* loop(const Lexeme& tag) {
    Node* node = make(Syntax::loop, tag.offset, {target()});
    expect("in");
    node->children.push_back(expression_list(false));
    node->children.push_back(accept("if") ? expression() : nullptr);
    node->recursive = accept("recursive");
    node->children.push_back(body({.in_scope = true, .in_loop = true}, {"else", "endfor"}));
    const bool has_else = advance().spelling == "else";
    node->children.push_back(has_else ? scoped_body("endfor", place_.in_loop && !node->recursive)
                                      : nullptr);
    return node;
  }

  // A block's output, through the filters in its opening tag.
  Node* captured(bool starts_with_filter, std::string_view ender) {
    Node* capture = make(Syntax::capture, offset_);
    Node* value = starts_with_filter ? filter(capture) : capture;
    while (accept("|")) value = filter(value);
    capture->children.push_back(scoped_body(ender, false));
    return value;
  }

  Node* set() {
    Node* assigned = target();
    return assignment(assigned, accept("=") ? expression_list() : captured(false, "endset"));
  }

  Node* with(const Lexeme& tag) {
    Node* node = make(Syntax::with, tag.offset, {nullptr});
    while (peek().kind != Kind::close) {
      if (node->children.size() > 1) expect(",");
      Node* assigned = target();
      expect("=");
      node->children.push_back(make(Syntax::assign, assigned->offset, {assigned, expression()}));
    }
    node->children[0] = scoped_body("endwith", place_.in_loop);
    return node;
  }

  Node* signature(const Lexeme& name, bool has_parameters) {
    Node* node = make_named(Syntax::macro, name, {nullptr});
    if (has_parameters) expect("(");
    while (has_parameters && more_items(node->children.size() - 1, ")")) {
      Node* parameter = variable(expect(Kind::name, "a name"));
      parameter->kind = Syntax::parameter;
      parameter->children.push_back(accept("=") ? expression() : nullptr);
      node->children.push_back(parameter);
    }
    return node;
  }

  Node* with_body(Node* macro_node, std::string_view ender) {
    note_reads();
    const auto before = mentions_;
    macro_node->children[0] = scoped_body(ender, false);
    for (size_t i = 0; i < mentions_.size(); ++i) {
      if (mentions_[i] != before[i]) macro_node->mentions |= uint8_t(1 << i);
    }
    return macro_node;
  }

  // The block becomes a macro, passed as the argument `caller`.
  Node* call_block(const Lexeme& tag) {
    Node* caller = signature(tag, at("("));
    Node* call = expression();
    if (call->kind != Syntax::call) unexpected("a call");
    Node* argument = make(Syntax::named, tag.offset, {with_body(caller, "endcall")});
    argument->value = Text("caller");
    call->children.push_back(argument);
    return output(call);
  }

  Place place_;
  size_t noted_ = 0;  // of reads_
  std::set<uint32_t> known_at_top_;
  std::array<size_t, kLoop> mentions_{};
};

}  // namespace

Program parse(std::string_view source, size_t& offset) { return Parser(source, offset).run(); }

}  // namespace puna::jinja
