#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cli/options/arguments.h"

// The values of options. Each throws a UsageError that names `option`.
namespace puna::cli {

// A decimal number, with nothing else in the text.
template <class Number>
Number parse_number(std::string_view option, std::string_view text, Number lowest, Number highest);

// Numbers separated by commas, and perhaps in the brackets that `puna tokenize` prints.
std::vector<int> parse_list(std::string_view option, std::string_view text, int lowest,
                            int highest);

// Bytes, or with K, M, G or T for powers of 1000, or with KiB and so on for powers of 1024.
uint64_t parse_size(std::string_view option, std::string_view text);

// A token id, a sign, and a number or "inf".
std::pair<int, double> parse_bias(std::string_view option, std::string_view text);

// FILE[:SCALE], or several with commas between them. A path that exists is never cut.
std::vector<AdapterFile> parse_adapters(std::string_view option, std::string_view text,
                                        bool needs_scale);

// A KV cache type by its name, in either case.
const Format& parse_cache_format(std::string_view option, std::string_view text);

}  // namespace puna::cli
