#include "text/jinja/value.h"

#include <array>
#include <bit>

#include <charconv>

#include "base/decimal.h"
#include "base/error.h"

namespace puna::jinja {
namespace {

constexpr std::array kTypeNames = {"undefined",   "none",       "bool",      "int",   "float",
                                   "str",         "list",       "tuple",     "range", "dict_keys",
                                   "dict_values", "dict_items", "generator", "dict",  "namespace",
                                   "loop",        "function"};

thread_local Object* newest_object = nullptr;
// Set while values are being freed. The values that they release queue here, to avoid recursion.
thread_local std::vector<Vector<Value>>* doomed = nullptr;

void free_in_turn(std::vector<Vector<Value>> queue) {
  doomed = &queue;
  while (!queue.empty()) {
    const Vector<Value> values = std::move(queue.back());
    queue.pop_back();
  }
  doomed = nullptr;
}

size_t hash(const Value& key) {
  const Budget::Level level;
  if (key.is(Type::string)) {
    Budget::spend_on_bytes(key.size());
    return std::hash<std::string_view>()(key.view());
  }
  if (key.is_number()) return std::hash<double>()(double(key.as_number()));
  size_t sum = 0;
  if (key.is(Type::tuple)) {
    for (const Value& item : key) sum = sum * 31 + hash(item);
  }
  return sum;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    const Value* other = right.find(left.key(i));
    if (!other || !equal(left.value(i), *other)) return false;
  }
  return true;
}

}  // namespace

Value::Value(Text text)
    : type_(Type::string), window_{text.begin_, text.size_}, data_(std::move(text.buffer_)) {}

Value::Value(Type type, std::shared_ptr<Object> object) : type_(type), data_(std::move(object)) {}

Value Value::undefined(Text name, Type owner) {
  Value value(std::move(name));
  value.type_ = Type::undefined;
  value.owner_ = owner;
  return value;
}

Value Value::none() { return {Type::none, nullptr}; }

Value Value::boolean(bool value) {
  Value result = integer(value);
  result.type_ = Type::boolean;
  return result;
}

Value Value::integer(int64_t value) {
  Value result(Type::integer, nullptr);
  result.integer_ = value;
  return result;
}

Value Value::real(double value) {
  Value result(Type::real, nullptr);
  result.real_ = value;
  return result;
}

Value Value::markup(Text text) {
  Value result(std::move(text));
  result.trait_ = Trait::markup;
  return result;
}

Value Value::sequence(Vector<Value> items, Type type) {
  Value result(type, make_charged<Object>());
  result.window_.size = uint32_t(items.size());
  result.object().values = std::move(items);
  return result;
}

Value Value::dict() { return {Type::dict, make_charged<Dict>()}; }

Value Value::unprintable() const {
  Value result = *this;
  result.trait_ = Trait::unprintable;
  return result;
}

bool Value::is_same(const Value& other) const {
  if (type_ != other.type_ || data_ != other.data_) return false;
  if (is_number()) return as_number() == other.as_number();
  return window_.begin == other.window_.begin && window_.size == other.window_.size;
}

const char* Value::type_name() const { return kTypeNames[size_t(type_)]; }

bool Value::truthy() const {
  if (is(Type::undefined) || is(Type::none)) return false;
  if (is_number()) return as_number() != 0;
  if (is(Type::dict)) return as_dict().size() != 0;
  return type_ >= Type::generator || size() != 0;
}

void Value::require_defined() const {
  if (!is(Type::undefined)) return;
  const Text name = window_text();
  if (owner_ != Type::undefined) {
    fail("this {} has no {}", kTypeNames[size_t(owner_)],
         name.empty() ? "such item" : "attribute " + quote(name.view()));
  }
  fail("{} is undefined", name.empty() ? "a value" : quote(name.view()));
}

void Value::refuse(std::string_view wanted) const {
  require_defined();
  fail("expected {}, not {}", wanted, type_name());
}

int64_t Value::as_integer() const {
  if (!is_integral()) refuse("an integer");
  if (is_long_number()) fail("integers past 64 bits are not supported");
  return integer_;
}

long double Value::as_number() const {
  if (is_long_number()) {
    const Text text = long_number_text();
    Budget::spend(text.size());
    const std::string_view digits = text.view();
    uint64_t whole = 0;
    const bool fits =
        is_integral() &&
        std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec == std::errc();
    return fits ? (long double)whole : Decimal::parse(digits).rounded();
  }
  if (is(Type::real)) return real_;
  if (!is_integral()) refuse("a number");
  return integer_;
}

Text Value::window_text() const {
  Text text;
  text.buffer_ = std::static_pointer_cast<Text::Buffer>(data_);
  text.begin_ = window_.begin;
  text.size_ = window_.size;
  return text;
}

Text Value::as_text() const {
  if (!is(Type::string)) refuse("a string");
  return window_text();
}

std::string_view Value::view() const {
  if (!is(Type::string)) refuse("a string");
  if (!data_) return "";
  return {static_cast<Text::Buffer*>(data_.get())->bytes.data() + window_.begin, window_.size};
}

Dict& Value::as_dict() const {
  if (!is(Type::dict) && !is(Type::space)) refuse("a dict");
  return static_cast<Dict&>(object());
}

Value Value::operator[](size_t index) const {
  PUNA_ASSERT(has_items() && index < size());
  Budget::spend();
  return object().values[window_.begin + index];
}

Value Value::Iterator::operator*() const { return items[index]; }

Value Value::slice(size_t begin, size_t end) const {
  Value part = *this;
  part.window_ = {uint32_t(window_.begin + begin), uint32_t(end - begin)};
  return part;
}

Value Value::followed_by(const Value& more) const {
  Value result = *this;
  if (window_.begin + size() != object().values.size()) {
    result = sequence({}, type_).followed_by(*this);
  }
  for (const Value& item : more) result.object().values.push_back(item);
  result.window_.size += more.window_.size;
  return result;
}

Object::Object() : next_(newest_object) {
  if (next_) next_->previous_ = this;
  newest_object = this;
}

Object::~Object() {
  (previous_ ? previous_->next_ : newest_object) = next_;
  if (next_) next_->previous_ = previous_;
  if (values.empty()) return;
  std::vector<Vector<Value>> queue;
  (doomed ? *doomed : queue).push_back(std::move(values));
  if (!doomed) free_in_turn(std::move(queue));
}

std::optional<Value> Object::attribute(std::string_view) { return std::nullopt; }

Value Object::call(Arguments&) { fail("this value cannot be called"); }

Sandbox::~Sandbox() {
  std::vector<Vector<Value>> queue;
  for (Object* object = newest_object; object; object = object->next_) {
    queue.push_back(std::move(object->values));
  }
  free_in_turn(std::move(queue));
}

// The index of a key, or size().
size_t Dict::position(const Value& wanted) const {
  if (wanted.is(Type::list) || wanted.is(Type::dict)) {
    fail("a {} cannot be a key", wanted.type_name());
  }
  if (table_.empty()) {
    size_t index = 0;
    while (index < size() && !equal(key(index), wanted)) ++index;
    return index;
  }
  for (size_t slot = hash(wanted);; ++slot) {
    const uint32_t entry = table_[slot & (table_.size() - 1)];
    if (entry == 0) return size();
    if (equal(key(entry - 1), wanted)) return entry - 1;
  }
}

const Value* Dict::find(const Value& wanted) const {
  const size_t index = position(wanted);
  return index < size() ? &value(index) : nullptr;
}

void Dict::add_to_table(size_t index) {
  const size_t mask = table_.size() - 1;
  size_t slot = hash(key(index));
  for (; table_[slot & mask] != 0; ++slot) Budget::spend();
  table_[slot & mask] = uint32_t(index + 1);
}

void Dict::set(const Value& name, Value item) {
  constexpr size_t kLargestScanned = 8;
  const size_t index = position(name);
  if (index < size()) {
    values[2 * index + 1] = std::move(item);
    return;
  }
  values.insert(values.end(), {name, std::move(item)});
  if (size() <= kLargestScanned) return;
  if (table_.size() < 2 * size()) {
    table_.assign(std::bit_ceil(4 * size()), 0);
    for (size_t i = 0; i < index; ++i) add_to_table(i);
  }
  add_to_table(index);
}

std::optional<Value> Arguments::take_if_given(std::string_view name) {
  if (taken_ < positional.size()) return positional[taken_++];
  return take_named(name);
}

std::optional<Value> Arguments::take_named(std::string_view name) {
  for (auto entry = named.begin(); entry != named.end(); ++entry) {
    Budget::spend_on_bytes(name.size());
    if (entry->first.view() != name) continue;
    Value value = std::move(entry->second);
    Budget::spend(named.size());
    named.erase(entry);
    return value;
  }
  return std::nullopt;
}

Value Arguments::take(std::string_view name) {
  std::optional<Value> value = take_if_given(name);
  if (!value) fail("the argument '{}' is missing", name);
  return *std::move(value);
}

Value Arguments::take(std::string_view name, Value otherwise) {
  return take_if_given(name).value_or(std::move(otherwise));
}

Arguments Arguments::take_rest() {
  Arguments rest;
  rest.positional.assign(positional.begin() + ptrdiff_t(taken_), positional.end());
  rest.named.swap(named);
  taken_ = positional.size();
  return rest;
}

Value Arguments::named_as_dict() const {
  Value dict = Value::dict();
  for (const auto& [name, value] : named) dict.as_dict().set(name, value);
  return dict;
}

void Arguments::finish(std::string_view callee) const {
  if (taken_ < positional.size()) fail("too many arguments for {}", quote(callee));
  if (!named.empty()) {
    fail("unexpected argument {} for {}", quote(named[0].first.view()), quote(callee));
  }
}

bool equal(const Value& left, const Value& right) {
  if (left.is(Type::string) && right.is(Type::string)) {
    Budget::spend_on_bytes(left.size() == right.size() ? left.size() : 0);
    return left.view() == right.view();
  }
  const Budget::Level level;
  if (left.is_number() && right.is_number()) return left.as_number() == right.as_number();
  if (left.type() != right.type()) return false;
  if (left.is(Type::undefined) || left.is_same(right)) return true;
  if (left.is(Type::dict)) return equal_dicts(left.as_dict(), right.as_dict());
  if (left.is(Type::dict_keys) || left.is(Type::dict_items)) {
    fail("comparing {} is not supported", left.type_name());
  }
  if (!left.is_indexed() || left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    if (!equal(left[i], right[i])) return false;
  }
  return true;
}

}  // namespace puna::jinja
