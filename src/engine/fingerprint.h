#pragma once

#include "base/digest.h"
#include "engine/context.h"

namespace puna {

// Stands for all that decides a page's bytes, other than its tokens. It reads every weight.
Digest fingerprint(const Checkpoint& checkpoint, Context& context);

}  // namespace puna
