#pragma once

#include "base/json.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {

// A name from a file need not be valid UTF-8, but JSON must be.
inline void print_json(const OrderedJson& json) {
  print(json.dump(2, ' ', true, OrderedJson::error_handler_t::replace) + "\n");
}

}  // namespace puna::cli
