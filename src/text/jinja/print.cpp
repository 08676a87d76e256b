#include "text/jinja/print.h"

#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

std::string spell_number(const Value& number) {
  Budget::spend(8);
  if (number.is_long_number()) return std::string(number.long_number_text().view());
  if (number.is_integral()) return std::to_string(number.as_integer());
  const long double value = number.as_number();
  if (std::isnan(value)) return "nan";
  // fmt's shortest form changes to an exponent where Python's does.
  const std::string digits = fmt::format("{}", double(value));
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

std::string common_escape(int32_t code, char quote_mark) {
  if (code == quote_mark || code == '\\') return {'\\', char(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

void write_python_string(Text& out, const Text& text) {
  const bool doubled = find(text.view(), "'") != kNotFound && find(text.view(), "\"") == kNotFound;
  const char* mark = doubled ? "\"" : "'";
  const Text escaped = respell(text, [&](int32_t code) {
    std::string escape = common_escape(code, *mark);
    if (!escape.empty() || is_printable(code)) return escape;
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
  out.append(mark).append(escaped).append(mark);
}

void write_repr(Text& out, const Value& value);

void write_python_items(Text& out, const char* open, const Value& items, const char* close) {
  out.append(open);
  for (size_t i = 0; i < items.size(); ++i) write_repr(out.append(i ? ", " : ""), items[i]);
  out.append(close);
}

void write_python_dict(Text& out, const char* open, const Dict& dict, const char* close) {
  out.append(open);
  for (size_t i = 0; i < dict.size(); ++i) {
    write_repr(out.append(i ? ", " : ""), dict.key(i));
    write_repr(out.append(": "), dict.value(i));
  }
  out.append(close);
}

void write_repr(Text& out, const Value& value) {
  const Budget::Level level;
  if (value.is_unprintable()) fail("this {} would be printed as Python", value.type_name());
  switch (value.type()) {
    case Type::undefined: out.append("Undefined"); break;
    case Type::none: out.append("None"); break;
    case Type::boolean: out.append(value.truthy() ? "True" : "False"); break;
    case Type::integer:
    case Type::real: out.append(spell_number(value)); break;
    case Type::string:
      write_python_string(out.append(value.is_markup() ? "Markup(" : ""), value.as_text());
      out.append(value.is_markup() ? ")" : "");
      break;
    case Type::list: write_python_items(out, "[", value, "]"); break;
    case Type::tuple: write_python_items(out, "(", value, value.size() == 1 ? ",)" : ")"); break;
    case Type::dict_keys:
    case Type::dict_values:
    case Type::dict_items:
      write_python_items(out.append(value.type_name()), "([", value, "])");
      break;
    case Type::dict: write_python_dict(out, "{", value.as_dict(), "}"); break;
    case Type::space: write_python_dict(out, "<Namespace {", value.as_dict(), "}>"); break;
    default: fail("printing a {} is not supported", value.type_name());
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value, int depth) {
    const Budget::Level level;
    if (value.is(Type::string)) {
      write_string(value.as_text());
    } else if (value.is(Type::list) || value.is(Type::tuple)) {
      write_all("[", value.size(), "]", depth, [&](size_t i) { write(value[i], depth + 1); });
    } else if (value.is(Type::dict)) {
      write_dict(value.as_dict(), depth);
    } else {
      out.append(spell_scalar(value));
    }
  }

  Text out;

 private:
  static std::string spell_scalar(const Value& value) {
    if (value.is(Type::none)) return "null";
    if (value.is(Type::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.refuse("a value that JSON can hold");
    const long double number = value.as_number();
    if (std::isfinite(number)) return spell_number(value);
    return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  }

  void write_string(const Text& text) {
    const Text escaped = respell(text, [&](int32_t code) -> std::string {
      if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
      std::string escape = common_escape(code, '"');
      if (!escape.empty() || (code >= ' ' && (code < 0x7F || !style_.ensure_ascii))) return escape;
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    });
    out.append("\"").append(escaped).append("\"");
  }

  void write_dict(const Dict& dict, int depth) {
    Vector<Value> keys;
    for (size_t i = 0; i < dict.size(); ++i) keys.push_back(dict.key(i));
    const Vector<size_t> order = style_.sort_keys ? sorted_order(keys, false) : Vector<size_t>();
    write_all("{", dict.size(), "}", depth, [&](size_t i) {
      const size_t index = order.empty() ? i : order[i];
      const Value& key = keys[index];
      write_string(key.is(Type::string) ? key.as_text() : Text(spell_scalar(key)));
      out.append(style_.colon);
      write(dict.value(index), depth + 1);
    });
  }

  template <class WriteItem>
  void write_all(const char* open, size_t count, const char* close, int depth, WriteItem item) {
    out.append(open);
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out.append(style_.comma);
      start_line(depth + 1);
      item(i);
    }
    if (count > 0) start_line(depth);
    out.append(close);
  }

  void start_line(int depth) {
    if (style_.indent) out.append("\n").append(repeat(*style_.indent, depth));
  }

  const JsonStyle& style_;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is(Type::string)) return value.as_text();
  return value.is(Type::undefined) ? Text() : repr(value);
}

Text repr(const Value& value) {
  Text out;
  write_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value, 0);
  return writer.out;
}

}  // namespace puna::jinja
