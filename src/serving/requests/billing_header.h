#pragma once

#include "base/json.h"

namespace puna::serving {

// Removes from system messages the line "x-anthropic-billing-header: key=value; ...", which Claude
// Code sends for Anthropic's accounting and proxies pass on to other APIs. Its values change from
// one request to the next, so no prefix after it would ever be found in the cache.
void remove_billing_header(OrderedJson& messages);

}  // namespace puna::serving
