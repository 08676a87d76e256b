// Python's two format languages: `%` and str.format.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

struct Field {
  Text fill{" "};
  char align = 0;  // one of "<>^", '=' for zeros after the sign, or 0 for the type's own
  char sign = 0;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

// Removes the first character of `rest` and returns it, if it is one of `set`.
char take_any(std::string_view& rest, std::string_view set) {
  if (rest.empty() || set.find(rest[0]) == kNotFound) return 0;
  Budget::spend();
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int64_t take_count(std::string_view& rest) {
  constexpr int64_t kLargest = 100'000;
  int64_t count = 0;
  while (const char digit = take_any(rest, "0123456789")) {
    count = count * 10 + (digit - '0');
    if (count > kLargest) fail("a number in a format is past the limit of {}", kLargest);
  }
  return count;
}

// Without the sign.
std::string spell_digits(const Value& value, const Field& field) {
  const double size = std::fabs(double(value.as_number()));
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  Budget::spend(100 + size_t(precision));
  if (field.type == 'f') return fmt::format("{:.{}f}", size, precision);
  if (field.type == 'e') return fmt::format("{:.{}e}", size, precision);
  if (field.type == 'g') return fmt::format("{:.{}g}", size, std::max<int64_t>(precision, 1));
  if (field.precision >= 0) fail("a precision in this format is not supported");
  if (field.type == 0 && value.is(Type::real)) return std::string(repr(Value::real(size)).view());
  const int64_t integer = value.as_integer();
  const uint64_t digits = integer < 0 ? 0 - uint64_t(integer) : uint64_t(integer);
  return fmt::format(fmt::runtime(std::string("{:") + (field.type ? field.type : 'd') + "}"),
                     digits);
}

Text lay_out(const Value& value, Field field) {
  Text text;
  if (field.type == 's' || (field.type == 0 && !value.is_number())) {
    text = value.as_text();
    if (field.precision >= 0) {
      text = text.slice(0, std::min(offset_of(text, field.precision), text.size()));
    }
    if (!field.align || field.align == '=') field.align = '<';
  } else {
    const char sign = std::signbit(value.as_number()) ? '-' : field.sign;
    if (sign) text.append(std::string_view(&sign, 1));
    const Text digits(spell_digits(value, field));
    const int64_t width = field.align == '=' ? field.width - int64_t(text.size()) : 0;
    text.append(pad(digits, width, field.fill, Side::left));
  }
  if (field.align == '^') {
    text = pad(text, (field.width + int64_t(count_characters(text))) / 2, field.fill, Side::left);
  }
  const bool flush_left = field.align == '<' || field.align == '^';
  return pad(text, field.width, field.fill, flush_left ? Side::right : Side::left);
}

// Reads what follows a `%` and its key.
Text percent_field(std::string_view& rest, Value value) {
  Field field{.align = '>'};
  while (const char flag = take_any(rest, "-0+ ")) {
    if (flag == '-') field.align = '<';
    if (flag == '0' && field.align != '<') field.align = '=';
    if (flag == '+' || (flag == ' ' && !field.sign)) field.sign = flag;
  }
  field.width = take_count(rest);
  if (take_any(rest, ".")) field.precision = take_count(rest);
  field.type = take_any(rest, "srdixXofeg");
  if (!field.type) {
    fail("the format {} is not supported", quote(fmt::format("%{}", rest.substr(0, 1))));
  }
  if (field.type == 's' || field.type == 'r') {
    value = field.type == 's' ? to_text(value) : repr(value);
    field.type = 's';
    if (field.align == '=') field.align = '>';
  } else if (field.type == 'd' || field.type == 'i') {
    value = Value::integer(truncate(value.as_number()));
    field.type = 'd';
  }
  if (field.align == '=') field.fill = Text("0");
  return lay_out(value, field);
}

Text brace_field(const Text& spec, const Value& value) {
  if (spec.empty()) return to_text(value);
  std::string_view rest = spec.view();
  Field field;
  const size_t fill_size = character_at(rest, 0).size;
  std::string_view after_fill = rest.substr(fill_size);
  field.align = take_any(after_fill, "<>^");
  const bool has_fill = field.align != 0;
  if (has_fill) {
    field.fill = spec.slice(0, fill_size);
    rest = after_fill;
  } else {
    field.align = take_any(rest, "<>^");
  }
  field.sign = take_any(rest, "+ ");
  if (take_any(rest, "0")) {
    if (!has_fill) field.fill = Text("0");
    if (!field.align) field.align = '=';
  }
  field.width = take_count(rest);
  if (take_any(rest, ".")) field.precision = take_count(rest);
  field.type = take_any(rest, "sdbxXofeg");
  if (!rest.empty()) fail("the format {} is not supported", quote(spec.view()));
  return lay_out(value, field);
}

Value required_item(const Value& dict, const Text& name) {
  const Value* value = dict.as_dict().find(name);
  if (!value) fail("the format has no value for {}", quote(name.view()));
  return *value;
}

}  // namespace

Text percent_format(const Text& pattern, const Value& values) {
  const Value items = values.is(Type::tuple) ? values : Value::sequence({values});
  size_t used = 0;
  Text out;
  size_t kept = 0;
  for (size_t at; (at = find(pattern.view(), "%", kept)) != kNotFound;) {
    out.append(pattern.slice(kept, at));
    std::string_view rest = pattern.view().substr(at + 1);
    if (take_any(rest, "%")) {
      out.append(pattern.slice(at, at + 1));
    } else if (take_any(rest, "(")) {
      const size_t size = find(rest, ")");
      if (size == kNotFound) fail("the format has an unclosed '('");
      rest.remove_prefix(size + 1);
      out.append(percent_field(rest, required_item(values, pattern.slice(at + 2, at + 2 + size))));
    } else {
      if (used == items.size()) fail("the format has more fields than values");
      out.append(percent_field(rest, items[used++]));
    }
    kept = pattern.size() - rest.size();
  }
  const bool may_go_unused =
      values.is(Type::dict) || values.is(Type::list) || values.is(Type::undefined);
  if (used < items.size() && !may_go_unused) fail("the format has fewer fields than values");
  return out.append(pattern.from(kept));
}

Text brace_format(const Text& pattern, const Arguments& values) {
  const std::string_view bytes = pattern.view();
  const Value named = values.named_as_dict();
  Budget::spend(bytes.size());
  size_t next = 0;
  Text out;
  size_t kept = 0;
  for (size_t at; (at = bytes.find_first_of("{}", kept)) != kNotFound;) {
    out.append(pattern.slice(kept, at));
    if (at + 1 < bytes.size() && bytes[at + 1] == bytes[at]) {
      out.append(pattern.slice(at, at + 1));
      kept = at + 2;
      continue;
    }
    const size_t end = bytes.find('}', at);
    if (end == at || end == kNotFound) fail("the format has an unmatched brace");
    const size_t name_end = bytes.find_first_of("!:}", at);
    const Text name = pattern.slice(at + 1, name_end);
    std::string_view digits = name.view();
    const size_t index = name.empty() ? next++ : size_t(take_count(digits));
    if (digits.empty() && index >= values.positional.size()) {
      fail("the format has more fields than values");
    }
    Value value = digits.empty() ? values.positional[index] : required_item(named, name);
    std::string_view rest = bytes.substr(name_end, end - name_end);
    if (rest.starts_with("!r") || rest.starts_with("!s")) {
      value = rest[1] == 'r' ? repr(value) : to_text(value);
      rest.remove_prefix(2);
    }
    take_any(rest, ":");
    out.append(brace_field(pattern.slice(end - rest.size(), end), value));
    kept = end + 1;
  }
  return out.append(pattern.from(kept));
}

}  // namespace puna::jinja
