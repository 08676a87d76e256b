#include "cli/options/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "cli/options/arguments.h"
#include "models/adapters/adapter.h"

namespace puna::cli {
namespace {}  // namespace

template <class Number>
Number parse_number(std::string_view option, std::string_view text, Number lowest, Number highest) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(value >= lowest && value <= highest)) {
    throw UsageError(fmt::format("{} takes a {} from {} to {}, not {}", option,
                                 std::is_integral_v<Number> ? "whole number" : "number", lowest,
                                 highest, quote(text)));
  }
  return value;
}

template int parse_number(std::string_view, std::string_view, int, int);
template uint64_t parse_number(std::string_view, std::string_view, uint64_t, uint64_t);
template double parse_number(std::string_view, std::string_view, double, double);

std::vector<AdapterFile> parse_adapters(std::string_view option, std::string_view text,
                                        bool needs_scale) {
  const auto is_path = [](std::string_view path) {
    std::error_code absent;
    return std::filesystem::exists(path, absent);
  };
  if (text.empty()) throw UsageError(fmt::format("{} was given an empty name", option));
  const size_t colon = text.rfind(':');
  const size_t comma = text.find(',');
  const bool is_whole = is_path(text);
  if (comma != std::string_view::npos && !is_whole && !is_path(text.substr(0, colon))) {
    std::vector<AdapterFile> all = parse_adapters(option, text.substr(0, comma), needs_scale);
    std::ranges::copy(parse_adapters(option, text.substr(comma + 1), needs_scale),
                      std::back_inserter(all));
    return all;
  }
  if (colon == std::string_view::npos || is_whole) {
    if (needs_scale)
      throw UsageError(fmt::format("{} takes FILE:SCALE, not {}", option, quote(text)));
    return {{std::string(text)}};
  }
  const double scale = parse_number(fmt::format("the scale of {}", option), text.substr(colon + 1),
                                    -kMaxAdapterScale, kMaxAdapterScale);
  return {{std::string(text.substr(0, colon)), float(scale)}};
}

std::pair<int, double> parse_bias(std::string_view option, std::string_view text) {
  const size_t sign = text.find_first_of("+-");
  if (sign == std::string_view::npos) {
    throw UsageError(fmt::format("{} takes ID+N or ID-N, not {}", option, quote(text)));
  }
  const double size = parse_number(option, text.substr(sign + 1), 0.0, HUGE_VAL);
  return {parse_number(option, text.substr(0, sign), 0, INT32_MAX),
          text[sign] == '-' ? -size : size};
}

std::vector<int> parse_list(std::string_view option, std::string_view text, int lowest,
                            int highest) {
  text = trim(text, "[] \t\r\n");
  std::vector<int> values;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.size(), text.find(',', start));
    values.push_back(parse_number(option, trim(text.substr(start, end - start)), lowest, highest));
  }
  return values;
}

uint64_t parse_size(std::string_view option, std::string_view text) {
  double value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  std::string unit = upper(trim(text.substr(end - text.data()), " "));
  if (unit.ends_with('B')) unit.pop_back();
  const bool binary = unit.size() == 2 && unit[1] == 'I';
  if (binary) unit.pop_back();
  const size_t power = unit.empty()       ? 0
                       : unit.size() == 1 ? std::string_view("KMGT").find(unit[0]) + 1
                                          : 0;
  const double bytes = value * std::pow(binary ? 1024.0 : 1000.0, double(power));
  if ((power == 0 && !unit.empty()) || !(bytes >= 1 && bytes < 1e18)) {
    throw UsageError(
        fmt::format("{} takes a size such as 900M, 8G or 8GiB, not {}", option, quote(text)));
  }
  return uint64_t(std::llround(bytes));
}

const Format& parse_cache_format(std::string_view option, std::string_view text) {
  if (const Format* format = find_cache_format(text)) return *format;
  throw UsageError(
      fmt::format("{} takes one of {}, not {}", option, cache_format_names(", "), quote(text)));
}

}  // namespace puna::cli
