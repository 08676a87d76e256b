#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/token.h"

namespace puna {

// Token ids in decimal, with a `separator` of one to eight bytes between them. std::to_chars would
// take as long as it took to find the ids.
std::string join_ids(std::span<const Token> ids, std::string_view separator);

}  // namespace puna
