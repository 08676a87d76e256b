// The methods of str, dict and list that the immutable sandbox allows.

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

using Methods = std::unordered_map<std::string_view, Builtin>;

// A built-in function or method. `values` holds only its receiver.
class Bound : public Object {
 public:
  Bound(std::string_view name, Builtin builtin) : name_(name), builtin_(builtin) {}

  Value call(Arguments& arguments) override {
    Value result = builtin_(values[0], arguments);
    arguments.finish(name_);
    return values[0].is_markup() && result.is(Type::string) ? Value::markup(result.as_text())
                                                            : result;
  }

 private:
  std::string_view name_;
  Builtin builtin_;
};

template <Side kSide>
Value strip_method(const Value& self, Arguments& args) {
  return strip(self.as_text(), args.take("chars", Value::none()), kSide);
}

template <Side kSide>
Value split_method(const Value& self, Arguments& args) {
  const Value separator = args.take("sep", Value::none());
  const int64_t most = args.take("maxsplit", Value::integer(-1)).as_integer();
  return Value::sequence(split(self.as_text(), separator, most, kSide));
}

template <Side kSide>
Value partition(const Value& self, Arguments& args) {
  const Text text = self.as_text();
  Vector<Value> parts = split(text, args.take("sep").as_text(), 1, kSide);
  if (parts.size() == 1) {
    parts.insert(kSide == Side::left ? parts.end() : parts.begin(), 2, Text());
  } else {
    parts.insert(parts.begin() + 1, text.slice(parts[0].size(), text.size() - parts[1].size()));
  }
  return Value::sequence(std::move(parts), Type::tuple);
}

template <Side kSide>
Value pad_method(const Value& self, Arguments& args) {
  const int64_t width = args.take("width").as_integer();
  return pad(self.as_text(), width, args.take("fillchar", Text(" ")).as_text(), kSide);
}

template <Case kCase>
Value case_method(const Value& self, Arguments&) {
  return change_case(self.as_text(), kCase);
}

// The part of `self` that the optional `start` and `end` arguments select, and what precedes it.
std::pair<Value, Value> searched_part(const Value& self, Arguments& args) {
  const Value none = Value::none();
  const Value start = args.take("start", none);
  return {get_slice(self, start, args.take("end", none), none),
          get_slice(self, none, start.is(Type::none) ? Value::integer(0) : start, none)};
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  Budget::spend_on_bytes(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value affix_test(const Value& self, Arguments& args) {
  const Value affix = args.take("prefix");
  const Value part = searched_part(self, args).first;
  if (!affix.is(Type::tuple)) return Value::boolean(has_affix(part.view(), affix.view(), kSide));
  for (const Value& choice : affix) {
    if (has_affix(part.view(), choice.view(), kSide)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Side kSide>
Value remove_affix(const Value& self, Arguments& args) {
  const Text affix = args.take("prefix").as_text();
  if (!has_affix(self.view(), affix.view(), kSide)) return self;
  const Text text = self.as_text();
  return kSide == Side::left ? text.from(affix.size()) : text.slice(0, text.size() - affix.size());
}

template <Side kSide, bool kRequired>
Value find_method_of(const Value& self, Arguments& args) {
  const Value wanted = args.take("sub");
  const auto [part, skipped] = searched_part(self, args);
  const size_t at = kSide == Side::left ? find(part.view(), wanted.view())
                                        : find_last(part.view(), wanted.view());
  if (at != kNotFound) {
    return Value::integer(int64_t(length(skipped) + count_characters(part.as_text().slice(0, at))));
  }
  if (kRequired) fail("the string does not contain {}", quote(wanted.view()));
  return Value::integer(-1);
}

Value count_parts(const Value& self, Arguments& args) {
  const Text wanted = args.take("sub").as_text();
  const Value part = searched_part(self, args).first;
  if (wanted.empty()) return Value::integer(int64_t(length(part)) + 1);
  return Value::integer(int64_t(split(part.as_text(), wanted, -1, Side::left).size()) - 1);
}

template <bool (*kTest)(int32_t)>
Value all_characters(const Value& self, Arguments&) {
  for (size_t at = 0; at < self.size();) {
    const auto [code, size] = character_at(self.view(), at);
    if (!kTest(code)) return Value::boolean(false);
    at += size;
  }
  return Value::boolean(self.size() > 0);
}

bool is_letter_or_digit(int32_t code) { return is_letter(code) || is_digit(code); }

template <bool kUpper>
Value case_test(const Value& self, Arguments&) {
  return Value::boolean(has_only_case(self.view(), kUpper));
}

Value replace_method(const Value& self, Arguments& args) {
  const Text old_part = args.take("old").as_text();
  const Value added = args.take("new");
  const Text new_part =
      self.is_markup() && !added.is_markup() ? escape_html(added.as_text()) : added.as_text();
  return replace(self.as_text(), old_part, new_part,
                 args.take("count", Value::integer(-1)).as_integer());
}

Value join_method(const Value& self, Arguments& args) {
  const Value items = iterate(args.take("iterable"));
  Text text;
  for (size_t i = 0; i < items.size(); ++i) {
    text.append(i ? self.as_text() : Text()).append(items[i].as_text());
  }
  return text;
}

Value format_method(const Value& self, Arguments& args) {
  return brace_format(self.as_text(), args.take_rest());
}

Value lines(const Value& self, Arguments& args) {
  return Value::sequence(split_lines(self.as_text(), args.take_flag("keepends")));
}

Value zero_fill(const Value& self, Arguments& args) {
  const int64_t width = std::max<int64_t>(args.take("width").as_integer(), 0);
  const Text text = self.as_text();
  const size_t sign = text.view().starts_with('-') || text.view().starts_with('+');
  const Text digits = pad(text.from(sign), width - int64_t(sign), Text("0"), Side::left);
  return text.slice(0, sign).append(digits);
}

template <Type kType>
Value view_method(const Value& self, Arguments&) {
  return dict_view(self, kType);
}

Value get(const Value& self, Arguments& args) {
  const Value* found = self.as_dict().find(args.take("key"));
  const Value otherwise = args.take("default", Value::none());
  return found ? *found : otherwise;
}

Value copy(const Value& self, Arguments&) { return self; }

Value index_of_item(const Value& self, Arguments& args) {
  const Value wanted = args.take("value");
  for (size_t i = 0; i < self.size(); ++i) {
    if (equal(self[i], wanted)) return Value::integer(int64_t(i));
  }
  fail("the {} does not contain that item", self.type_name());
}

Value count_items(const Value& self, Arguments& args) {
  const Value wanted = args.take("value");
  int64_t count = 0;
  for (const Value& item : self) count += equal(item, wanted);
  return Value::integer(count);
}

const Methods kStringMethods = {
    {"capitalize", case_method<Case::capitalized>},
    {"center", pad_method<Side::both>},
    {"count", count_parts},
    {"endswith", affix_test<Side::right>},
    {"find", find_method_of<Side::left, false>},
    {"format", format_method},
    {"index", find_method_of<Side::left, true>},
    {"isalnum", all_characters<is_letter_or_digit>},
    {"isalpha", all_characters<is_letter>},
    {"isdecimal", all_characters<is_digit>},
    {"isdigit", all_characters<is_digit>},
    {"islower", case_test<false>},
    {"isspace", all_characters<is_space>},
    {"isupper", case_test<true>},
    {"join", join_method},
    {"ljust", pad_method<Side::right>},
    {"lower", case_method<Case::lower>},
    {"lstrip", strip_method<Side::left>},
    {"partition", partition<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_method},
    {"rfind", find_method_of<Side::right, false>},
    {"rindex", find_method_of<Side::right, true>},
    {"rjust", pad_method<Side::left>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split_method<Side::right>},
    {"rstrip", strip_method<Side::right>},
    {"split", split_method<Side::left>},
    {"splitlines", lines},
    {"startswith", affix_test<Side::left>},
    {"strip", strip_method<Side::both>},
    {"title", case_method<Case::python_title>},
    {"upper", case_method<Case::upper>},
    {"zfill", zero_fill},
};

// A method without a body would change its receiver. The sandbox makes it undefined, and it still
// hides a key of the same name.
const Methods kDictMethods = {
    {"copy", copy},
    {"get", get},
    {"items", view_method<Type::dict_items>},
    {"keys", view_method<Type::dict_keys>},
    {"values", view_method<Type::dict_values>},
    {"clear", nullptr},
    {"pop", nullptr},
    {"popitem", nullptr},
    {"setdefault", nullptr},
    {"update", nullptr},
};

const Methods kListMethods = {{"copy", copy}, {"count", count_items}, {"index", index_of_item}};

}  // namespace

Value bind(std::string_view name, Builtin builtin, const Value& self) {
  Value function(Type::function, make_charged<Bound>(name, builtin));
  function.object().values.push_back(self);
  return function;
}

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const Methods* methods = self.is(Type::string) ? &kStringMethods
                           : self.is(Type::dict) ? &kDictMethods
                           : self.is_indexed()   ? &kListMethods
                                                 : nullptr;
  if (!methods) return std::nullopt;
  Budget::spend_on_bytes(name.size());
  const auto found = methods->find(name);
  if (found == methods->end()) return std::nullopt;
  if (!found->second) return Value::undefined(Text(name), self.type());
  return bind(found->first, found->second, self);
}

Value dict_view(const Value& dict, Type type) {
  const Dict& entries = dict.as_dict();
  Vector<Value> items;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (type == Type::dict_items) {
      items.push_back(Value::sequence({entries.key(i), entries.value(i)}, Type::tuple));
    } else {
      items.push_back(type == Type::dict_keys ? entries.key(i) : entries.value(i));
    }
  }
  return Value::sequence(std::move(items), type);
}

bool has_only_case(std::string_view text, bool upper) {
  bool cased = false;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text, at);
    if (upper ? is_lower(code) : is_upper(code)) return false;
    cased = cased || is_lower(code) || is_upper(code);
    at += size;
  }
  return cased;
}

}  // namespace puna::jinja
