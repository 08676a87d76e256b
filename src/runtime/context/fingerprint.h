#pragma once

#include "base/digest.h"
#include "runtime/context/context.h"

namespace puna {

// Of every byte of the weights and the settings.
Digest digest_of_files(const Checkpoint& checkpoint, ThreadPool& threads);

// Stands for all that decides a page's bytes, other than its tokens. It reads every weight.
Digest fingerprint(const Checkpoint& checkpoint, Context& context);

}  // namespace puna
