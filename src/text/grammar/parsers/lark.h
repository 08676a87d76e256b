#pragma once

#include <string>
#include <string_view>

namespace puna {

// Translates a grammar in Lark's syntax to a regex for the whole of its rule `start`. Throws if it
// is malformed, or needs more than a regex: a rule that refers to itself, %ignore or a flag.
std::string lark_to_regex(std::string_view source);

}  // namespace puna
