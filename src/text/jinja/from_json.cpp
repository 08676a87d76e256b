#include "base/json.h"
#include "text/jinja/value.h"

namespace puna::jinja {

Value Value::from_json(const OrderedJson& json, Origin origin) {
  const Budget::Level level;
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return boolean(json.get<bool>());
  if (json.is_number_float()) return real(json.get<double>());
  if (puna::is_long_number(json) ||
      (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    const std::string text = puna::to_text(json);
    Value number = Text(text, origin);
    number.type_ = text.find_first_of(".eE") == std::string::npos ? Type::integer : Type::real;
    number.trait_ = Trait::long_number;
    return number;
  }
  if (json.is_number()) return integer(json.get<int64_t>());
  if (json.is_array()) {
    Vector<Value> items;
    for (const OrderedJson& item : json) items.push_back(from_json(item, origin));
    return sequence(std::move(items));
  }
  if (!json.is_object()) return none();
  Value result = dict();
  for (const auto& [key, item] : json.get_ref<const OrderedJson::object_t&>()) {
    result.as_dict().set(Text(key, origin), from_json(item, origin));
  }
  return result;
}

}  // namespace puna::jinja
