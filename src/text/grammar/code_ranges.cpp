#include "text/grammar/code_ranges.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>

namespace puna {
namespace {

// From Unicode's PropertyValueAliases.txt.
constexpr std::pair<std::string_view, std::string_view> kCategoryNames[] = {
    {"Letter", "L"},
    {"Cased_Letter", "LC"},
    {"Uppercase_Letter", "Lu"},
    {"Lowercase_Letter", "Ll"},
    {"Titlecase_Letter", "Lt"},
    {"Modifier_Letter", "Lm"},
    {"Other_Letter", "Lo"},
    {"Mark", "M"},
    {"Combining_Mark", "M"},
    {"Nonspacing_Mark", "Mn"},
    {"Spacing_Mark", "Mc"},
    {"Enclosing_Mark", "Me"},
    {"Number", "N"},
    {"Decimal_Number", "Nd"},
    {"digit", "Nd"},
    {"Letter_Number", "Nl"},
    {"Other_Number", "No"},
    {"Punctuation", "P"},
    {"punct", "P"},
    {"Connector_Punctuation", "Pc"},
    {"Dash_Punctuation", "Pd"},
    {"Open_Punctuation", "Ps"},
    {"Close_Punctuation", "Pe"},
    {"Initial_Punctuation", "Pi"},
    {"Final_Punctuation", "Pf"},
    {"Other_Punctuation", "Po"},
    {"Symbol", "S"},
    {"Math_Symbol", "Sm"},
    {"Currency_Symbol", "Sc"},
    {"Modifier_Symbol", "Sk"},
    {"Other_Symbol", "So"},
    {"Separator", "Z"},
    {"Space_Separator", "Zs"},
    {"Line_Separator", "Zl"},
    {"Paragraph_Separator", "Zp"},
    {"Other", "C"},
    {"Control", "Cc"},
    {"cntrl", "Cc"},
    {"Format", "Cf"},
    {"Surrogate", "Cs"},
    {"Private_Use", "Co"},
    {"Unassigned", "Cn"}};

using Categories = std::map<std::string_view, CodeRanges>;

Categories list_categories() {
  Categories categories;
  for (int32_t first = 0, end = 0; first <= kLastCode; first = end) {
    const utf8proc_category_t category = utf8proc_category(first);
    while (end <= kLastCode && utf8proc_category(end) == category) ++end;
    const std::string_view name = utf8proc_category_string(first);
    categories[name].push_back({first, end - 1});
    categories[name.substr(0, 1)].push_back({first, end - 1});
    if (name == "Lu" || name == "Ll" || name == "Lt") categories["LC"].push_back({first, end - 1});
  }
  for (auto& [name, ranges] : categories) ranges = merged(ranges);
  return categories;
}

}  // namespace

CodeRanges merged(CodeRanges ranges) {
  std::sort(ranges.begin(), ranges.end(),
            [](CodeRange a, CodeRange b) { return a.first < b.first; });
  CodeRanges result;
  for (const CodeRange range : ranges) {
    if (!result.empty() && range.first - 1 <= result.back().last) {
      result.back().last = std::max(result.back().last, range.last);
    } else {
      result.push_back(range);
    }
  }
  return result;
}

CodeRanges union_of(CodeRanges a, const CodeRanges& b) {
  a.insert(a.end(), b.begin(), b.end());
  return merged(std::move(a));
}

CodeRanges intersection_of(const CodeRanges& a, const CodeRanges& b) {
  return complement_of(union_of(complement_of(a), complement_of(b)));
}

CodeRanges complement_of(const CodeRanges& ranges) {
  CodeRanges result;
  int32_t next = 0;
  for (const CodeRange range : ranges) {
    if (range.first > next) result.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCode) result.push_back({next, kLastCode});
  return result;
}

const CodeRange* range_from(const CodeRanges& ranges, int32_t code) {
  const auto found = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](CodeRange range) { return range.last < code; });
  return found == ranges.end() ? nullptr : &*found;
}

bool holds(const CodeRanges& ranges, int32_t code) {
  const CodeRange* range = range_from(ranges, code);
  return range != nullptr && range->first <= code;
}

std::optional<CodeRanges> general_category(std::string_view name) {
  static const Categories categories = list_categories();
  for (const auto& [long_name, short_name] : kCategoryNames) {
    if (name == long_name) name = short_name;
  }
  const auto found = categories.find(name);
  return found == categories.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace puna
