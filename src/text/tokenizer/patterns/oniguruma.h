#pragma once

#include <string>
#include <string_view>

namespace puna {

// Rewrites a regular expression from Oniguruma's dialect, which tokenizer.json uses, to PCRE2's.
// What has no sure equivalent is refused by name.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace puna
