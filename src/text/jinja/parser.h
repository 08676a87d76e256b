#pragma once

#include <deque>
#include <string_view>

#include "text/jinja/operators.h"

namespace puna::jinja {

// Each kind's comment lists its children. Those in brackets may be null.
enum class Syntax : uint8_t {
  constant,
  variable,
  list,          // items
  tuple,         // items
  dict,          // key, value, key, value...
  attribute,     // object
  item,          // object, key
  slice,         // object, [start], [stop], [step]
  call,          // callee, arguments
  filter,        // input, arguments
  test,          // input, arguments
  named,         // value: an argument `name=value`
  spread,        // value: an argument `*value`
  spread_named,  // value: an argument `**value`
  negative,      // operand
  positive,      // operand
  logical_not,   // operand
  logical_and,   // left, right
  logical_or,    // left, right
  binary,        // left, right
  comparison,    // first, then a link for each further operand
  link,          // operand
  conditional,   // value, condition, [alternative]
  capture,       // body: its output, as a string
  macro,         // body, parameters: a callable value
  parameter,     // [default]
  block,         // statements
  output,        // value
  branch,        // condition, body, condition, body..., and perhaps a last body
  loop,          // target, iterable, [condition], body, [else body]
  assign,        // target, value
  with,          // body, assignments
  loop_break,
  loop_continue,
};

struct Node {
  const Node& operator[](size_t index) const { return *children[index]; }

  Syntax kind;
  size_t offset;
  Operator op = Operator::add;  // of a binary or a link
  uint32_t name = 0;            // of a variable or a parameter: an index into Program::names
  bool recursive = false;       // of a loop
  // Of a macro: bit `n` is set if its body mentions the variable with that index.
  uint8_t mentions = 0;
  Value value;  // a constant, or the name of an attribute, filter, test, argument or macro
  Vector<Node*> children;
};

// The first entries of Program::names.
enum SpecialName : uint32_t { kVarargs, kKwargs, kCaller, kLoop };

struct Program {
  std::deque<Node, Charged<Node>> nodes;
  const Node* root = nullptr;
  Vector<std::string_view> names;
  // Names that the top level sets before it reads them. Jinja hides the caller's variables of these
  // names from the start, even from a loop or a macro that runs earlier.
  Vector<uint32_t> hidden;
};

// Parses a template. The program points into `source`. `offset` is as for `lex`.
Program parse(std::string_view source, size_t& offset);

}  // namespace puna::jinja
