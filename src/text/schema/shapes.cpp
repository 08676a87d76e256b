#include "text/schema/shapes.h"

#include <algorithm>

namespace puna::schema {
namespace {

std::vector<Count> outside(Count count) {
  std::vector<Count> others;
  if (count.least > 0) others.push_back({0, count.least - 1});
  if (count.is_limited()) others.push_back({count.most + 1});
  return others;
}

Shapes others(const Constant& constant) {
  Shapes shapes;
  for (const Shape& shape : all_values()) {
    const auto* other = std::get_if<Constant>(&shape);
    if (other != nullptr && *other != constant) shapes.push_back(shape);
  }
  return shapes;
}

Shapes others(const NumberShape& number) {
  Shapes shapes;
  const auto flip = [](const Bound& bound) { return Bound{bound.value, !bound.is_exclusive}; };
  if (number.low.value.is_finite()) shapes.push_back(numbers_up_to(flip(number.low)));
  if (number.high.value.is_finite()) shapes.push_back(NumberShape{.low = flip(number.high)});
  for (Step step : number.steps) {
    step.is_negated = true;
    shapes.push_back(NumberShape{.steps = {step}});
  }
  return shapes;
}

Shapes others(const StringShape& string) {
  Shapes shapes;
  for (const Count length : outside(string.length)) shapes.push_back(StringShape{length});
  if (string.choices != nullptr) shapes.push_back(StringShape{.excluded = {string.choices}});
  for (const auto& match : string.matches) {
    shapes.push_back(StringShape{.matches = {{match.language, true}}});
  }
  return shapes;
}

Shapes others(const ArrayShape& array) {
  Shapes shapes;
  for (const Count size : outside(array.size)) shapes.push_back(ArrayShape{.size = size});
  // One keyword has at most one item in its prefix.
  const int prefix = int(array.prefix.size());
  if (prefix > 0 && array.prefix.back() != Term::anything) {
    ArrayShape wrong{.prefix = array.prefix, .size = {prefix}};
    wrong.prefix.back() = !wrong.prefix.back();
    shapes.push_back(std::move(wrong));
  }
  if (array.rest != Term::anything) {
    shapes.push_back(ArrayShape{.size = {prefix + 1}, .tallies = {{!array.rest, {1}, prefix}}});
  }
  for (const auto& tally : array.tallies) {
    for (const Count count : outside(tally.count)) {
      shapes.push_back(ArrayShape{.tallies = {{tally.value, count, tally.from, tally.place}}});
    }
  }
  if (!array.unique.empty()) shapes.push_back(ArrayShape{.size = {2}, .repeating = array.unique});
  return shapes;
}

Shapes others(const ObjectShape& object) {
  Shapes shapes;
  for (const Count size : outside(object.size)) {
    shapes.push_back(ObjectShape{.size = size, .place = object.place});
  }
  for (const auto& member : object.members) {
    if (member.is_required) {
      shapes.push_back(ObjectShape{.members = {{member.name, Term::nothing}}});
    }
    if (member.value != Term::anything) {
      shapes.push_back(ObjectShape{.members = {{member.name, !member.value, true}}});
    }
  }
  if (object.keys != Term::anything) {
    shapes.push_back(ObjectShape{.witnesses = {{!object.keys, Term::anything, object.place}}});
  }
  for (const auto& rule : object.rules) {
    shapes.push_back(ObjectShape{.witnesses = {{rule.keys, !rule.value, rule.place}}});
  }
  return shapes;
}

}  // namespace

const Shapes& all_values() {
  static const Shapes kAll = {Constant{"null"}, Constant{"true"}, Constant{"false"}, NumberShape{},
                              StringShape{},    ArrayShape{},     ObjectShape{}};
  return kAll;
}

Shapes complement(const Shape& shape) {
  return std::visit([](const auto& held) { return others(held); }, shape);
}

Count intersection(Count a, Count b) {
  return {std::max(a.least, b.least), std::min(a.most, b.most)};
}

}  // namespace puna::schema
