#include "base/json.h"

#include <array>
#include <cmath>
#include <unordered_map>

#include "base/decimal.h"
#include "base/error.h"
#include "base/json/strings.h"

namespace puna {
namespace {

// The first byte from `at` on that is not in a string.
size_t skip_strings(std::string_view text, size_t at) {
  while (at < text.size() && text[at] == '"') at = json_string_end(text, at);
  return at;
}

void check_depth(std::string_view text, std::string_view name) {
  int depth = 0;
  for (size_t i = 0; (i = skip_strings(text, i)) < text.size() && depth >= 0; ++i) {
    if (text[i] == ']' || text[i] == '}') --depth;
    if ((text[i] == '[' || text[i] == '{') && ++depth > kMaxJsonDepth) {
      fail("{} nests deeper than the limit of {} levels", name, kMaxJsonDepth);
    }
  }
}

// `value`, if it is written back as the same number as `text`, and otherwise a long number.
OrderedJson exact_number(double value, std::string text) {
  const size_t end_of_whole = text.find_first_not_of("-0123456789");
  if (end_of_whole != std::string::npos) {
    // nlohmann's lexer has put the locale's decimal point there.
    if (std::tolower(text[end_of_whole]) != 'e') text[end_of_whole] = '.';
    const std::string written = OrderedJson(value).dump();
    if (written == text || Decimal::parse(written) == Decimal::parse(text)) return value;
  }
  return OrderedJson::binary({text.begin(), text.end()});
}

bool holds_long_number(const OrderedJson& json) {
  return json.is_structured() ? std::any_of(json.begin(), json.end(), holds_long_number)
                              : is_long_number(json);
}

void append_json(const OrderedJson& json, std::string& text) {
  if (is_long_number(json)) {
    const auto& digits = json.get_binary();
    text.reserve(text.size() + digits.size() + 1);  // or a closing bracket would copy it all again
    text.append(reinterpret_cast<const char*>(digits.data()), digits.size());
  } else if (!holds_long_number(json)) {
    std::string dumped = json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
    text = text.empty() ? std::move(dumped) : std::move(text) + dumped;
  } else {
    text += json.is_object() ? '{' : '[';
    for (const auto& item : json.items()) {
      if (json.is_object()) text += to_text(item.key()) + ':';
      append_json(item.value(), text);
      text += ',';
    }
    text.back() = json.is_object() ? '}' : ']';
  }
}

constexpr size_t kLongString = 256;  // bytes, from which OrderedBuilder reads a string itself

// Builds an OrderedJson. nlohmann's own builder takes time with the square of an object's size, and
// copies its members whenever it grows.
class OrderedBuilder : public nlohmann::json_sax<OrderedJson> {
 public:
  static OrderedJson parse(std::string_view text) {
    OrderedBuilder builder;
    if (const std::string rest = builder.lift_long_strings(text); !rest.empty()) {
      try {
        return std::move(builder).build(rest);
      } catch (const Json::exception&) {
        builder = {};  // the error must name its line and column in the whole text
      }
    }
    return std::move(builder).build(text);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& text) override {
    return add(exact_number(value, text));
  }
  bool string(std::string& value) override { return add(next_string(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return levels_.emplace_back().values.empty(); }
  bool start_object(size_t size) override { return start_array(size); }
  bool end_array() override { return add(close().values); }

  bool key(std::string& name) override {
    levels_.back().keys.push_back(next_string(name));
    return true;
  }

  // A repeated key keeps its first place and its last value.
  bool end_object() override {
    Level level = close();
    OrderedJson::object_t members;
    members.reserve(level.keys.size());
    std::unordered_map<std::string_view, OrderedJson*> places;
    for (size_t i = 0; i < level.keys.size(); ++i) {
      OrderedJson*& place = places[level.keys[i]];
      if (place == nullptr) place = &members.emplace_back(level.keys[i], nullptr).second;
      *place = std::move(level.values[i]);
    }
    return add(std::move(members));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    throw error;
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    OrderedJson::array_t values;
  };

  // Reads the long strings ahead of nlohmann's lexer, which is slow on them. Returns the text with
  // "" in their places, or nothing if it has none.
  std::string lift_long_strings(std::string_view text) {
    std::string rest;
    size_t copied = 0;
    for (size_t end = 0, number = 0;; ++number) {
      const size_t begin = text.find('"', end);
      if (begin == std::string_view::npos) break;
      end = json_string_end(text, begin);
      if (end - begin < kLongString) continue;
      std::optional<std::string> value = json_string_value(text.substr(begin, end - begin));
      if (!value) break;
      lifted_.emplace_back(number, std::move(*value));
      rest += text.substr(copied, begin + 1 - copied);
      copied = end - 1;
    }
    if (copied > 0) rest += text.substr(copied);
    return rest;
  }

  OrderedJson build(std::string_view text) && {
    OrderedJson::sax_parse(text, this);
    return std::move(levels_[0].values.at(0));
  }

  // `lexed`, or the long string that was lifted from its place.
  std::string next_string(std::string& lexed) {
    const bool is_lifted = next_lifted_ < lifted_.size() && lifted_[next_lifted_].first == strings_;
    ++strings_;
    return std::move(is_lifted ? lifted_[next_lifted_++].second : lexed);
  }

  bool add(OrderedJson value) {
    levels_.back().values.push_back(std::move(value));
    return true;
  }

  Level close() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  std::vector<Level> levels_{1};
  std::vector<std::pair<size_t, std::string>> lifted_;  // each with its number among all strings
  size_t next_lifted_ = 0;
  size_t strings_ = 0;  // keys and values so far
};

template <class Parser>
auto parse(std::string_view text, std::string_view name) {
  check_depth(text, name);
  try {
    return Parser::parse(text);
  } catch (const Json::exception& error) {
    // nlohmann's message begins with a tag, and may end with any amount of the input.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail("{} is not valid JSON: {}", name,
         reason.substr(0, reason.find("; last read")).substr(0, 200));
  }
}

// JSON lacks these numbers. Python writes their names bare, and transformers 5 in an object.
constexpr std::array<std::pair<std::string_view, double>, 3> kNonFinite = {
    {{"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}}};
constexpr const char* kFloatTag = "__float__";

std::string tag_non_finite(std::string_view text) {
  std::string tagged;
  size_t copied = 0;
  for (size_t i = 0; (i = skip_strings(text, i)) < text.size(); i = std::max(i + 1, copied)) {
    for (const auto& [name, value] : kNonFinite) {
      if (text[i] != name[0] || !text.substr(i).starts_with(name)) continue;
      tagged += fmt::format(R"({}{{"{}":"{}"}})", text.substr(copied, i - copied), kFloatTag, name);
      copied = i + name.size();
    }
  }
  return tagged.append(text.substr(copied));
}

void untag_non_finite(Json& json) {
  if (!json.is_structured()) return;
  for (Json& child : json) untag_non_finite(child);
  const auto tag = json.find(kFloatTag);
  if (json.size() != 1 || tag == json.end() || !tag->is_string()) return;
  const auto wanted = tag->get<std::string>();
  for (const auto& [name, value] : kNonFinite) {
    if (name == wanted) json = value;
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view name) { return parse<Json>(text, name); }

OrderedJson parse_ordered_json(std::string_view text, std::string_view name) {
  return parse<OrderedBuilder>(text, name);
}

std::optional<double> to_double(const OrderedJson& json) {
  if (is_long_number(json)) return Decimal::parse(to_text(json)).rounded();
  return json.is_number() ? std::optional(json.get<double>()) : std::nullopt;
}

const char* json_type_name(const OrderedJson& json) {
  return is_long_number(json) ? "number" : json.type_name();
}

uint64_t parsed_json_bytes(std::string_view text) {
  constexpr uint64_t kBlock = 48;  // the allocation of a string, an array or an object
  uint64_t bytes = 0;
  uint64_t lifted = 0;
  for (size_t i = 0; i < text.size();) {
    const size_t after = skip_strings(text, i);
    if (after > i) bytes += kBlock + (after - i);
    if (after >= i + kLongString) lifted += after - i;
    if (text[i] == ',') bytes += sizeof(OrderedJson);
    if (text[i] == '[' || text[i] == '{') bytes += kBlock + sizeof(OrderedJson);
    i = std::max(after, i + 1);
  }
  // OrderedBuilder copies the text around long strings.
  return bytes + (lifted > 0 ? text.size() - std::min<uint64_t>(lifted, text.size()) : 0);
}

std::string to_text(const OrderedJson& json) {
  std::string text;
  append_json(json, text);
  return text;
}

Json read_json_object(const Path& path) {
  Json json = parse_json(tag_non_finite(read_text(path)), path.string());
  untag_non_finite(json);
  if (!json.is_object()) fail("{} holds a JSON {}, not an object", path.string(), json.type_name());
  return json;
}

}  // namespace puna
