#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace puna::jinja {
namespace {

Value generator(Vector<Value> items) { return Value::sequence(std::move(items), Type::generator); }

// A string made from `original`, which stays markup if that was.
Value like(const Value& original, const Text& text) {
  return original.is_markup() ? Value::markup(text) : Value(text);
}

template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Budget::spend(text.size());
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (error != std::errc()) fail("the number {} is out of range", quote(text));
  return number;
}

// Follows a path such as "function.name" or "0"; none is the empty path.
Value follow(Value item, const Value& path, const Value& otherwise = Value::none()) {
  if (path.is(Type::none)) return item;
  if (!path.is(Type::string)) return get_item(item, path);
  for (const Value& part : split(path.as_text(), Text("."), -1, Side::left)) {
    const auto index = parse_number<int64_t>(part.view());
    item = get_item(item, index && *index >= 0 ? Value::integer(*index) : part);
    if (item.is(Type::undefined) && !otherwise.is(Type::none)) item = otherwise;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, bool case_sensitive) {
  const Value key = follow(item, path);
  return key.is(Type::string) && !case_sensitive ? change_case(key.as_text(), Case::lower) : key;
}

// `paths` may name several keys, with commas between.
Value sorted(const Value& items, const Value& paths, bool case_sensitive, bool descending) {
  const Vector<Value> path_list = paths.is(Type::string)
                                      ? split(paths.as_text(), Text(","), -1, Side::left)
                                      : Vector<Value>{paths};
  Vector<Value> keys;
  for (const Value& item : items) {
    Vector<Value> key;
    for (const Value& path : path_list) key.push_back(sort_key(item, path, case_sensitive));
    keys.push_back(Value::sequence(std::move(key)));
  }
  Vector<Value> result;
  for (size_t index : sorted_order(keys, descending)) result.push_back(items[index]);
  return Value::sequence(std::move(result));
}

Value sort(const Value& value, Arguments& args) {
  const bool descending = args.take_flag("reverse");
  const bool case_sensitive = args.take_flag("case_sensitive");
  return sorted(iterate(value), args.take("attribute", Value::none()), case_sensitive, descending);
}

Value dictsort(const Value& value, Arguments& args) {
  const bool case_sensitive = args.take_flag("case_sensitive");
  const Value by = args.take("by", Text("key"));
  if (by.view() != "key" && by.view() != "value") fail("dictsort sorts by 'key' or by 'value'");
  return sorted(dict_view(value, Type::dict_items), Value::integer(by.view() == "value"),
                case_sensitive, args.take_flag("reverse"));
}

template <bool kLargest>
Value extreme(const Value& value, Arguments& args) {
  const bool case_sensitive = args.take_flag("case_sensitive");
  const Value path = args.take("attribute", Value::none());
  Value best;
  std::optional<Value> best_key;
  for (const Value& item : iterate(value)) {
    const Value key = sort_key(item, path, case_sensitive);
    if (best_key && !(kLargest ? less(*best_key, key) : less(key, *best_key))) continue;
    best = item;
    best_key = key;
  }
  return best;
}

Value unique(const Value& value, Arguments& args) {
  const bool case_sensitive = args.take_flag("case_sensitive");
  const Value path = args.take("attribute", Value::none());
  Dict seen;
  Vector<Value> kept;
  for (const Value& item : iterate(value)) {
    seen.set(sort_key(item, path, case_sensitive), Value());
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value sum(const Value& value, Arguments& args) {
  const Value path = args.take("attribute", Value::none());
  Value total = args.take("start", Value::integer(0));
  for (const Value& item : iterate(value)) total = apply(Operator::add, total, follow(item, path));
  return total;
}

Value join(const Value& value, Arguments& args) {
  const Text separator = to_text(args.take("d", Text()));
  const Value path = args.take("attribute", Value::none());
  const Value items = iterate(value);
  Text text;
  for (size_t i = 0; i < items.size(); ++i) {
    text.append(i ? separator : Text()).append(to_text(follow(items[i], path)));
  }
  return text;
}

Value map(const Value& value, Arguments& args) {
  Arguments rest = args.take_rest();
  Vector<Value> results;
  if (!value.truthy()) return generator({});
  if (rest.positional.empty()) {
    const Value path = rest.take("attribute");
    const Value otherwise = rest.take("default", Value::none());
    rest.finish("map");
    for (const Value& item : iterate(value)) results.push_back(follow(item, path, otherwise));
  } else {
    const Text name = rest.take("filter").as_text();
    for (const Value& item : iterate(value)) {
      Arguments passed = rest;
      results.push_back(apply_filter(std::string(name.view()), item, passed));
    }
  }
  return generator(std::move(results));
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& value, Arguments& args) {
  Arguments rest = args.take_rest();
  if (!value.truthy()) return generator({});
  const Value path = kByAttribute ? rest.take("attribute") : Value::none();
  const std::optional<Value> test = rest.take_if_given("");
  Vector<Value> kept;
  for (const Value& item : iterate(value)) {
    const Value tested = follow(item, path);
    Arguments passed = rest;
    const bool passes =
        test ? apply_test(std::string(test->view()), tested, passed) : tested.truthy();
    if (passes == kKeep) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value batch(const Value& value, Arguments& args) {
  const int64_t size = args.take("linecount").as_integer();
  const Value fill = args.take("fill_with", Value::none());
  if (size < 1) fail("a batch must have at least one item");
  Vector<Value> items = to_vector(value);
  while (!fill.is(Type::none) && items.size() % size_t(size) != 0) items.push_back(fill);
  const Value all = Value::sequence(std::move(items));
  Vector<Value> batches;
  for (size_t i = 0; i < all.size(); i += size_t(size)) {
    batches.push_back(all.slice(i, std::min(i + size_t(size), all.size())));
  }
  return generator(std::move(batches));
}

Value first(const Value& value, Arguments&) {
  if (value.is(Type::generator)) {
    size_t& consumed = value.object().consumed;
    return consumed < value.size() ? value[consumed++] : Value();
  }
  if (value.is(Type::string)) return get_item(value, Value::integer(0));
  const Value items = iterate(value);
  return items.size() > 0 ? items[0] : Value();
}

Value last(const Value& value, Arguments&) {
  if (value.is(Type::generator)) value.refuse("a list");
  if (value.is(Type::string)) return get_item(value, Value::integer(-1));
  const Value items = iterate(value);
  return items.size() > 0 ? items[items.size() - 1] : Value();
}

Value reverse(const Value& value, Arguments&) {
  if (value.is(Type::string)) {
    return get_slice(value, Value::none(), Value::none(), Value::integer(-1));
  }
  Vector<Value> items = to_vector(value);
  std::reverse(items.begin(), items.end());
  return Value::sequence(std::move(items),
                         value.is(Type::generator) ? Type::list : Type::generator);
}

Value items(const Value& value, Arguments&) {
  if (value.is(Type::undefined)) return generator({});
  if (!value.is(Type::dict)) value.refuse("a dict");
  return generator(to_vector(dict_view(value, Type::dict_items)));
}

Value count(const Value& value, Arguments&) { return Value::integer(int64_t(length(value))); }

Value default_to(const Value& value, Arguments& args) {
  const Value otherwise = args.take("default_value", Text());
  const bool when_false = args.take_flag("boolean");
  return value.is(Type::undefined) || (when_false && !value.truthy()) ? otherwise : value;
}

std::optional<double> to_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return double(value.as_number());
  if (!value.is(Type::string)) return std::nullopt;
  return parse_number<double>(strip(value.as_text(), Value::none(), Side::both).view());
}

Value float_filter(const Value& value, Arguments& args) {
  const Value otherwise = args.take("default", Value::real(0));
  const auto real = to_real(value);
  return real ? Value::real(*real) : otherwise;
}

Value int_filter(const Value& value, Arguments& args) {
  const Value otherwise = args.take("default", Value::integer(0));
  const int64_t base = args.take("base", Value::integer(10)).as_integer();
  if (base < 2 || base > 36) fail("the base {} is not supported", base);
  if (value.is(Type::integer)) return value;
  if (value.is(Type::string)) {
    const Text digits = strip(value.as_text(), Value::none(), Side::both);
    const std::string_view prefix = base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : "";
    const size_t start = digits.view().starts_with(prefix) ? prefix.size() : 0;
    const auto integer = parse_number<int64_t>(digits.view().substr(start), int(base));
    if (integer) return Value::integer(*integer);
  }
  const auto real = to_real(value);
  return real && std::isfinite(*real) ? Value::integer(truncate(*real)) : otherwise;
}

Value absolute(const Value& value, Arguments&) {
  return std::signbit(value.as_number()) ? negate(value) : negate(negate(value));
}

Value round_filter(const Value& value, Arguments& args) {
  const int64_t digits = args.take("precision", Value::integer(0)).as_integer();
  const Value method = args.take("method", Text("common"));
  const auto real = double(value.as_number());
  if (digits < 0 || digits > 18) fail("rounding to {} digits is not supported", digits);
  if (method.view() == "common") {
    if (value.is_integral()) return Value::integer(value.as_integer());
    // Python rounds the exact decimal expansion, as printing does.
    Budget::spend(100);
    return Value::real(*parse_number<double>(fmt::format("{:.{}f}", real, digits)));
  }
  if (method.view() != "ceil" && method.view() != "floor") {
    fail("round's method is 'common', 'ceil' or 'floor'");
  }
  const double scale = std::pow(10.0, double(digits));
  const double whole = method.view() == "ceil" ? std::ceil(real * scale) : std::floor(real * scale);
  return Value::real(whole / scale + 0.0);
}

template <Case kCase>
Value case_filter(const Value& value, Arguments&) {
  return like(value, change_case(to_text(value), kCase));
}

Value trim(const Value& value, Arguments& args) {
  return like(value, strip(to_text(value), args.take("chars", Value::none()), Side::both));
}

Value center(const Value& value, Arguments& args) {
  const int64_t width = args.take("width", Value::integer(80)).as_integer();
  return like(value, pad(to_text(value), width, Text(" "), Side::both));
}

Value replace_filter(const Value& value, Arguments& args) {
  const Text old_part = to_text(args.take("old"));
  const Text new_part = to_text(args.take("new"));
  const Value most = args.take("count", Value::none());
  return replace(to_text(value), old_part, new_part, most.is(Type::none) ? -1 : most.as_integer());
}

Text indentation(const Value& width) {
  return width.is(Type::string) ? width.as_text() : repeat(Text(" "), width.as_integer());
}

Value indent(const Value& value, Arguments& args) {
  const Text margin = indentation(args.take("width", Value::integer(4)));
  const bool first_too = args.take_flag("first");
  const bool blank_too = args.take_flag("blank");
  const Vector<Value> lines = split_lines(value.as_text().append("\n"), false);
  Text text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) text.append("\n");
    if (i == 0 ? first_too : blank_too || lines[i].truthy()) text.append(margin);
    text.append(lines[i].as_text());
  }
  return like(value, text);
}

Value truncate_filter(const Value& value, Arguments& args) {
  const Value longest = args.take("length", Value::integer(255));
  const bool cut_words = args.take_flag("killwords");
  const Value end = args.take("end", Text("..."));
  const Value leeway = args.take("leeway", Value::integer(5));
  if (longest.as_integer() < int64_t(length(end))) fail("the length is shorter than the ending");
  if (int64_t(length(value)) <= apply(Operator::add, longest, leeway).as_integer()) return value;
  const Value stop = Value::integer(longest.as_integer() - int64_t(length(end)));
  const Value kept = get_slice(value, Value::none(), stop, Value::none());
  return apply(Operator::add,
               cut_words ? kept : split(kept.as_text(), Text(" "), 1, Side::right)[0], end);
}

Value format(const Value& value, Arguments& args) {
  const Arguments rest = args.take_rest();
  return percent_format(to_text(value), rest.named.empty()
                                            ? Value::sequence(rest.positional, Type::tuple)
                                            : rest.named_as_dict());
}

Value escape(const Value& value, Arguments&) {
  return value.is_markup() ? value : Value::markup(escape_html(to_text(value)));
}

// That of transformers, which is json.dumps and escapes no HTML.
Value tojson(const Value& value, Arguments& args) {
  JsonStyle style;
  style.ensure_ascii = args.take_flag("ensure_ascii");
  if (const Value width = args.take("indent", Value::none()); !width.is(Type::none)) {
    style.indent = indentation(width);
    style.comma = Text(",");
  }
  if (const Value given = args.take("separators", Value::none()); !given.is(Type::none)) {
    const Value pair = iterate(given);
    if (pair.size() != 2) fail("tojson takes two separators");
    style.comma = pair[0].as_text();
    style.colon = pair[1].as_text();
  }
  style.sort_keys = args.take_flag("sort_keys");
  return to_json(value, style);
}

const std::unordered_map<std::string_view, Builtin> kFilters = {
    {"abs", absolute},
    {"batch", batch},
    {"capitalize", case_filter<Case::capitalized>},
    {"center", center},
    {"count", count},
    {"d", default_to},
    {"default", default_to},
    {"dictsort", dictsort},
    {"e", escape},
    {"escape", escape},
    {"first", first},
    {"float", float_filter},
    {"format", format},
    {"indent", indent},
    {"int", int_filter},
    {"items", items},
    {"join", join},
    {"last", last},
    {"length", count},
    {"list", [](auto& value, auto&) { return Value::sequence(to_vector(value)); }},
    {"lower", case_filter<Case::lower>},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace_filter},
    {"reverse", reverse},
    {"round", round_filter},
    {"safe", [](auto& value, auto&) { return Value::markup(to_text(value)); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](auto& value, auto&) { return like(value, to_text(value)); }},
    {"sum", sum},
    {"title", case_filter<Case::jinja_title>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate_filter},
    {"unique", unique},
    {"upper", case_filter<Case::upper>},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& value, Arguments& arguments) {
  const Budget::Level level;
  const auto found = kFilters.find(name);
  if (found == kFilters.end()) fail("the filter {} is not supported", quote(name));
  Value result = found->second(value, arguments);
  arguments.finish(name);
  return result;
}

}  // namespace puna::jinja
