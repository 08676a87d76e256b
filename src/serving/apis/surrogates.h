#pragma once

#include <string>

namespace puna::serving {

// JavaScript and Python clients that cut a string inside an emoji send half of a surrogate pair,
// which JSON parsers refuse. Replaces each such escape in JSON text with that of U+FFFD, and
// returns whether there was one.
bool replace_lone_surrogates(std::string& json);

}  // namespace puna::serving
