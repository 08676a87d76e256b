#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string_view>
#include <utility>

#include "text/jinja/text.h"

namespace puna::jinja {

class Arguments;
class Dict;
class Object;

// Python's types, as far as a template can tell them apart.
enum class Type : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  generator,
  dict,
  space,  // a namespace
  loop,
  function,
};

// A template's value, with Python's semantics. Copies share their strings, lists and dicts.
class Value {
 public:
  Value() = default;
  Value(Text text);
  Value(Type type, std::shared_ptr<Object> object);

  // `owner` is the type that lacks the attribute `name`; undefined for a missing variable.
  static Value undefined(Text name, Type owner = Type::undefined);
  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  static Value markup(Text text);  // what `|safe` makes: `+` escapes its other side as HTML
  static Value sequence(Vector<Value> items, Type type = Type::list);
  static Value dict();
  // Every string, keys too, gets `origin`.
  static Value from_json(const nlohmann::ordered_json& json, Origin origin);

  // The same value, except that printing it in Python's spelling is an error.
  Value unprintable() const;

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_integral() const { return is(Type::boolean) || is(Type::integer); }
  bool is_number() const { return is_integral() || is(Type::real); }
  bool is_indexed() const { return type_ >= Type::list && type_ <= Type::range; }
  bool has_items() const { return type_ >= Type::list && type_ <= Type::generator; }
  bool is_markup() const { return trait_ == Trait::markup; }
  bool is_unprintable() const { return trait_ == Trait::unprintable; }
  // A number from JSON that 64 bits cannot hold. It is printed as it was written.
  bool is_long_number() const { return trait_ == Trait::long_number; }
  Text long_number_text() const { return window_text(); }
  bool is_same(const Value& other) const;
  const char* type_name() const;
  bool truthy() const;

  // These throw if the value has another type.
  int64_t as_integer() const;
  long double as_number() const;  // exact, but for a long number
  Text as_text() const;
  std::string_view view() const;
  Dict& as_dict() const;  // of a namespace too
  void require_defined() const;
  [[noreturn]] void refuse(std::string_view wanted) const;

  Object& object() const { return *static_cast<Object*>(data_.get()); }
  bool is_only_owner() const { return data_.use_count() == 1; }

  // For values that have items. Like Text, they are windows on storage that only ever grows.
  size_t size() const { return window_.size; }
  Value operator[](size_t index) const;
  Value slice(size_t begin, size_t end) const;
  Value followed_by(const Value& more) const;

  struct Iterator {
    const Value& items;
    size_t index;

    Value operator*() const;
    void operator++() { ++index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }
  };
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

 private:
  enum class Trait : uint8_t { plain, markup, unprintable, long_number };
  struct Window {
    uint32_t begin;
    uint32_t size;
  };

  Text window_text() const;

  Type type_ = Type::undefined;
  Type owner_ = Type::undefined;
  Trait trait_ = Trait::plain;
  union {
    Window window_ = {0, 0};
    int64_t integer_;
    double real_;
  };
  std::shared_ptr<void> data_;
};

// The base of all that holds other values. It must keep them all in `values`, so that long chains
// are freed without recursion, and cycles are freed when the Sandbox ends.
class Object {
 public:
  Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  virtual std::optional<Value> attribute(std::string_view name);
  virtual Value call(Arguments& arguments);

  Vector<Value> values;
  size_t consumed = 0;  // of a generator

 private:
  friend class Sandbox;
  Object* previous_ = nullptr;
  Object* next_;
};

// Python's dict: it keeps the order of insertion.
class Dict : public Object {
 public:
  size_t size() const { return values.size() / 2; }
  const Value& key(size_t index) const { return values[2 * index]; }
  const Value& value(size_t index) const { return values[2 * index + 1]; }
  const Value* find(const Value& wanted) const;
  void set(const Value& name, Value item);
  void set(std::string_view name, Value item) { set(Text(name), std::move(item)); }

 private:
  size_t position(const Value& wanted) const;
  void add_to_table(size_t index);

  Vector<uint32_t> table_;  // open addressing, of index + 1; small dicts have none
};

// The arguments of a call. The callee takes them in the order of its parameters.
class Arguments {
 public:
  std::optional<Value> take_if_given(std::string_view name);
  std::optional<Value> take_named(std::string_view name);
  Value take(std::string_view name);
  Value take(std::string_view name, Value otherwise);
  bool take_flag(std::string_view name) { return take(name, Value()).truthy(); }
  Arguments take_rest();
  Value named_as_dict() const;
  // Throws if any is left.
  void finish(std::string_view callee) const;

  Vector<Value> positional;
  Vector<std::pair<Text, Value>> named;

 private:
  size_t taken_ = 0;
};

// Texts and Values can be made only while their thread has a Sandbox, and must end before it does.
class Sandbox {
 public:
  explicit Sandbox(const Limits& limits = {}) : budget_(limits) {}
  ~Sandbox();

 private:
  Budget budget_;
};

// Python's ==.
bool equal(const Value& left, const Value& right);

}  // namespace puna::jinja
