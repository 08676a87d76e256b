// The interpreter: walks the parsed template.

#include "text/jinja/render.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/lexer.h"
#include "text/jinja/parser.h"
#include "text/jinja/print.h"

namespace puna::jinja {
namespace {

// The variables of one loop pass, call or block. `values` holds the enclosing scope, then a value
// for each name. Scopes are passed around as Values, since macros and loops keep theirs alive.
class Scope : public Object {
 public:
  static Value inside(const Value& outer) {
    Value scope(Type::function, make_charged<Scope>());
    scope.object().values.push_back(outer);
    return scope;
  }
  static Scope& of(const Value& scope) { return static_cast<Scope&>(scope.object()); }

  const Value& outer() const { return values[0]; }

  Value* find(uint32_t name) {
    Budget::spend(1 + names_.size() / 8);
    const auto found = std::find(names_.begin(), names_.end(), name);
    return found == names_.end() ? nullptr : &values[size_t(found - names_.begin()) + 1];
  }

  void add(uint32_t name, Value value) {
    values.push_back(std::move(value));
    names_.push_back(name);
  }

  void clear() {
    names_.clear();
    values.resize(1);
  }

 private:
  Vector<uint32_t> names_;
};

enum class Flow { next, loop_break, loop_continue };

// An undefined Value as a scope stands for the top level.
class Interpreter {
 public:
  Interpreter(const Program& program, const Value& variables, size_t& offset);

  Flow execute(const Node& node, const Value& scope, Text& out);
  Value evaluate(const Node& node, const Value& scope);
  void assign(const Node& target, const Value& value, const Value& scope);
  Flow run_loop(const Node& node, const Value& iterable, const Value& scope, int64_t depth,
                Text& out);
  Text run_macro(const Node& macro, const Value& closure, Arguments& arguments);

 private:
  Value lookup(uint32_t name, const Value& scope);
  void define(uint32_t name, Value value, const Value& scope);
  Flow run_statement(const Node& node, const Value& scope, Text& out);
  Value compute(const Node& node, const Value& scope);
  Value collection(const Node& node, const Value& scope);
  Value slice(const Node& node, const Value& scope);
  Value invoke(const Node& node, const Value& scope);
  Value compare(const Node& node, const Value& scope);

  const Program& program_;
  size_t& offset_;  // of the innermost node at work; an exception leaves it there
  Vector<Value> globals_;
};

// A macro as a callable value. `values` holds the scope in which it was defined.
class Macro : public Object {
 public:
  Macro(Interpreter& interpreter, const Node& node) : interpreter_(interpreter), node_(node) {}

  Value call(Arguments& arguments) override {
    return interpreter_.run_macro(node_, values[0], arguments);
  }

 private:
  Interpreter& interpreter_;
  const Node& node_;
};

// The `loop` variable. A loop's condition is tested only as far ahead as needed, as in Jinja, since
// it may read what the body changes.
class Loop : public Object {
 public:
  Loop(Interpreter& interpreter, const Node& node, const Value& items, const Value& scope,
       int64_t depth)
      : interpreter_(interpreter), node_(node), depth_(depth) {
    values = {items, scope};
  }

  std::optional<Value> item(size_t wanted) {
    const Value& items = values[kItems];
    if (!node_.children[2]) {
      return wanted < items.size() ? std::optional(items[wanted]) : std::nullopt;
    }
    while (passed_.size() <= wanted && tested_ < items.size()) {
      const size_t candidate = tested_++;
      const Value scope = Scope::inside(values[kScope]);
      interpreter_.assign(node_[0], items[candidate], scope);
      if (interpreter_.evaluate(node_[2], scope).truthy()) passed_.push_back(candidate);
    }
    return wanted < passed_.size() ? std::optional(items[passed_[wanted]]) : std::nullopt;
  }

  std::optional<Value> attribute(std::string_view name) override {
    const auto done = int64_t(index);
    if (name == "index0") return Value::integer(done);
    if (name == "index") return Value::integer(done + 1);
    if (name == "first") return Value::boolean(index == 0);
    if (name == "last") return Value::boolean(!item(index + 1));
    if (name == "length") return Value::integer(count());
    if (name == "revindex") return Value::integer(count() - done);
    if (name == "revindex0") return Value::integer(count() - done - 1);
    if (name == "previtem") return index > 0 ? item(index - 1) : std::nullopt;
    if (name == "nextitem") return item(index + 1);
    if (name == "depth0") return Value::integer(depth_);
    if (name == "depth") return Value::integer(depth_ + 1);
    if (name == "cycle") return bind("cycle", cycle, Value::integer(done));
    return std::nullopt;
  }

  Value call(Arguments& arguments) override {
    if (!node_.recursive) fail("only a loop marked 'recursive' can be called");
    const Value items = arguments.take("iterable");
    arguments.finish("loop");
    Text out;
    interpreter_.run_loop(node_, items, values[kScope], depth_ + 1, out);
    return out;
  }

  size_t index = 0;

 private:
  enum Slot { kItems, kScope };

  static Value cycle(const Value& done, Arguments& arguments) {
    const Vector<Value> choices = arguments.take_rest().positional;
    if (choices.empty()) fail("loop.cycle needs values");
    return choices[size_t(done.as_integer()) % choices.size()];
  }

  int64_t count() {
    item(values[kItems].size());
    return int64_t(node_.children[2] ? passed_.size() : values[kItems].size());
  }

  Interpreter& interpreter_;
  const Node& node_;
  int64_t depth_;
  size_t tested_ = 0;
  Vector<size_t> passed_;
};

Interpreter::Interpreter(const Program& program, const Value& variables, size_t& offset)
    : program_(program), offset_(offset) {
  for (std::string_view name : program.names) {
    const Text text(name);
    const Value* given = variables.as_dict().find(text);
    globals_.push_back(given ? *given : find_function(name).value_or(Value::undefined(text)));
  }
  for (uint32_t name : program.hidden) globals_[name] = Value::undefined(Text(program.names[name]));
}

Value Interpreter::lookup(uint32_t name, const Value& scope) {
  for (const Value* at = &scope; !at->is(Type::undefined); at = &Scope::of(*at).outer()) {
    if (const Value* found = Scope::of(*at).find(name)) return *found;
  }
  return globals_[name];
}

void Interpreter::define(uint32_t name, Value value, const Value& scope) {
  if (Value* slot = scope.is(Type::undefined) ? &globals_[name] : Scope::of(scope).find(name)) {
    *slot = std::move(value);
  } else {
    Scope::of(scope).add(name, std::move(value));
  }
}

void Interpreter::assign(const Node& target, const Value& value, const Value& scope) {
  const Budget::Level level;
  if (target.kind == Syntax::variable) return define(target.name, value, scope);
  if (target.kind == Syntax::attribute) {
    const Value space = lookup(target[0].name, scope);
    if (!space.is(Type::space)) space.refuse("a namespace to assign to");
    return space.as_dict().set(target.value, value);
  }
  const Value items = iterate(value);
  if (items.size() != target.children.size()) {
    fail("expected {} values to unpack, not {}", target.children.size(), items.size());
  }
  for (size_t i = 0; i < items.size(); ++i) assign(target[i], items[i], scope);
}

Flow Interpreter::execute(const Node& node, const Value& scope, Text& out) {
  const size_t outer_offset = std::exchange(offset_, node.offset);
  const Budget::Level level;
  const Flow flow = run_statement(node, scope, out);
  offset_ = outer_offset;
  return flow;
}

Flow Interpreter::run_statement(const Node& node, const Value& scope, Text& out) {
  const size_t count = node.children.size();
  switch (node.kind) {
    case Syntax::block:
      for (const Node* statement : node.children) {
        if (const Flow flow = execute(*statement, scope, out); flow != Flow::next) return flow;
      }
      return Flow::next;
    case Syntax::output: out.append(to_text(evaluate(node[0], scope))); return Flow::next;
    case Syntax::assign: assign(node[0], evaluate(node[1], scope), scope); return Flow::next;
    case Syntax::branch:
      for (size_t i = 0; i + 1 < count; i += 2) {
        if (evaluate(node[i], scope).truthy()) return execute(node[i + 1], scope, out);
      }
      return count % 2 ? execute(node[count - 1], scope, out) : Flow::next;
    case Syntax::loop: return run_loop(node, evaluate(node[1], scope), scope, 0, out);
    case Syntax::with: {
      const Value inner = Scope::inside(scope);
      for (size_t i = 1; i < count; ++i) assign(node[i][0], evaluate(node[i][1], scope), inner);
      return execute(node[0], inner, out);
    }
    case Syntax::loop_break: return Flow::loop_break;
    default: PUNA_ASSERT(node.kind == Syntax::loop_continue); return Flow::loop_continue;
  }
}

Flow Interpreter::run_loop(const Node& node, const Value& iterable, const Value& scope,
                           int64_t depth, Text& out) {
  const auto loop = make_charged<Loop>(*this, node, iterate(iterable), scope, depth);
  Value inner;
  bool finished_a_pass = false;  // Jinja runs `else` unless a pass reached the end of the body
  for (size_t index = 0; const auto item = loop->item(index); ++index) {
    if (inner.is_only_owner()) {
      Scope::of(inner).clear();
    } else {
      inner = Scope::inside(scope);
    }
    loop->index = index;
    define(kLoop, Value(Type::loop, loop), inner);
    assign(node[0], *item, inner);
    const Flow flow = execute(node[3], inner, out);
    if (flow == Flow::loop_break) break;
    finished_a_pass = finished_a_pass || flow == Flow::next;
  }
  if (finished_a_pass || !node.children[4]) return Flow::next;
  return execute(node[4], Scope::inside(scope), out);
}

Text Interpreter::run_macro(const Node& macro, const Value& closure, Arguments& arguments) {
  const Value scope = Scope::inside(closure);
  Vector<const Node*> defaulted;
  for (size_t i = 1; i < macro.children.size(); ++i) {
    const std::string_view name = program_.names[macro[i].name];
    const std::optional<Value> given = arguments.take_if_given(name);
    if (!given && macro[i].children[0]) defaulted.push_back(&macro[i]);
    define(macro[i].name, given ? *given : Value::undefined(Text(name)), scope);
  }
  const auto wants = [&](SpecialName name) {
    return (macro.mentions >> name & 1) && !Scope::of(scope).find(name);
  };
  if (wants(kCaller)) {
    define(kCaller, arguments.take_named("caller").value_or(Value::undefined(Text("caller"))),
           scope);
  }
  Arguments rest = arguments.take_rest();
  if (wants(kKwargs)) {
    define(kKwargs, rest.named_as_dict(), scope);
    rest.named.clear();
  }
  if (wants(kVarargs)) {
    define(kVarargs, Value::sequence(std::exchange(rest.positional, {}), Type::tuple), scope);
  }
  rest.finish(macro.value.view());
  for (const Node* parameter : defaulted) {
    define(parameter->name, evaluate((*parameter)[0], scope), scope);
  }
  Text out;
  execute(macro[0], scope, out);
  return out;
}

Value Interpreter::evaluate(const Node& node, const Value& scope) {
  const size_t outer_offset = std::exchange(offset_, node.offset);
  const Budget::Level level;
  Value value = compute(node, scope);
  offset_ = outer_offset;
  return value;
}

Value Interpreter::compute(const Node& node, const Value& scope) {
  switch (node.kind) {
    case Syntax::constant: return node.value;
    case Syntax::variable: return lookup(node.name, scope);
    case Syntax::list:
    case Syntax::tuple:
    case Syntax::dict: return collection(node, scope);
    case Syntax::slice: return slice(node, scope);
    case Syntax::call:
    case Syntax::filter:
    case Syntax::test: return invoke(node, scope);
    case Syntax::comparison: return compare(node, scope);
    case Syntax::conditional:
      if (evaluate(node[1], scope).truthy()) return evaluate(node[0], scope);
      return node.children[2] ? evaluate(node[2], scope) : Value();
    case Syntax::capture: {
      Text out;
      execute(node[0], Scope::inside(scope), out);
      return out;
    }
    case Syntax::macro: {
      Value macro(Type::function, make_charged<Macro>(*this, node));
      macro.object().values.push_back(scope);
      return macro;
    }
    default: break;
  }
  const Value first = evaluate(node[0], scope);
  switch (node.kind) {
    case Syntax::attribute: return get_attribute(first, node.value);
    case Syntax::item: return get_item(first, evaluate(node[1], scope));
    case Syntax::negative: return negate(first);
    case Syntax::positive: return negate(negate(first));
    case Syntax::logical_not: return Value::boolean(!first.truthy());
    case Syntax::logical_and: return first.truthy() ? evaluate(node[1], scope) : first;
    case Syntax::logical_or: return first.truthy() ? first : evaluate(node[1], scope);
    default:
      PUNA_ASSERT(node.kind == Syntax::binary);
      return apply(node.op, first, evaluate(node[1], scope));
  }
}

Value Interpreter::collection(const Node& node, const Value& scope) {
  Vector<Value> items;
  for (const Node* child : node.children) items.push_back(evaluate(*child, scope));
  if (node.kind != Syntax::dict) {
    return Value::sequence(std::move(items), node.kind == Syntax::list ? Type::list : Type::tuple);
  }
  Value dict = Value::dict();
  for (size_t i = 0; i < items.size(); i += 2) dict.as_dict().set(items[i], items[i + 1]);
  return dict;
}

Value Interpreter::slice(const Node& node, const Value& scope) {
  Value parts[4];
  for (size_t i = 0; i < 4; ++i) {
    parts[i] = node.children[i] ? evaluate(node[i], scope) : Value::none();
  }
  return get_slice(parts[0], parts[1], parts[2], parts[3]);
}

Value Interpreter::invoke(const Node& node, const Value& scope) {
  const Value subject = evaluate(node[0], scope);
  Arguments arguments;
  for (size_t i = 1; i < node.children.size(); ++i) {
    const Node& argument = node[i];
    if (argument.kind == Syntax::named) {
      arguments.named.emplace_back(argument.value.as_text(), evaluate(argument[0], scope));
    } else if (argument.kind == Syntax::spread) {
      for (const Value& item : iterate(evaluate(argument[0], scope))) {
        arguments.positional.push_back(item);
      }
    } else if (argument.kind == Syntax::spread_named) {
      for (const Value& pair : dict_view(evaluate(argument[0], scope), Type::dict_items)) {
        arguments.named.emplace_back(pair[0].as_text(), pair[1]);
      }
    } else {
      arguments.positional.push_back(evaluate(argument, scope));
    }
  }
  if (node.kind == Syntax::filter) return apply_filter(node.value.view(), subject, arguments);
  if (node.kind == Syntax::test) {
    return Value::boolean(apply_test(node.value.view(), subject, arguments));
  }
  if (!subject.is(Type::function) && !subject.is(Type::loop)) subject.refuse("a function");
  return subject.object().call(arguments);
}

Value Interpreter::compare(const Node& node, const Value& scope) {
  Value left = evaluate(node[0], scope);
  for (size_t i = 1; i < node.children.size(); ++i) {
    Value right = evaluate(node[i][0], scope);
    if (!apply(node[i].op, left, right).truthy()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

std::string position_after(std::string_view text) {
  const auto line = std::count(text.begin(), text.end(), '\n') + 1;
  text.remove_prefix(text.rfind('\n') + 1);
  size_t column = 1;
  for (; !text.empty(); ++column) text.remove_prefix(first_character(text).size);
  return fmt::format("line {}, column {}", line, column);
}

}  // namespace

Text render(std::string_view source, const Value& variables) {
  std::string text;
  size_t offset = 0;
  try {
    const size_t limit = Budget::limits().source_bytes;
    if (source.size() > limit) fail("the template is longer than the limit of {} bytes", limit);
    text = normalize_lines(source);
    const Program program = parse(text, offset);
    offset = 0;
    Text out;
    Interpreter(program, variables, offset).execute(*program.root, Value(), out);
    return out;
  } catch (const Error& error) {
    fail("{}: {}", position_after(std::string_view(text).substr(0, offset)), error.what());
  }
}

}  // namespace puna::jinja
