#pragma once

#include "base/digest.h"
#include "runtime/context/context.h"

namespace puna {

// The digest of every byte of the model's weights and settings.
Digest digest_of_files(const Checkpoint& checkpoint, ThreadPool& threads);

// A digest of all that decides a KV cache page's bytes, but for its tokens. It reads every weight.
Digest fingerprint(const Checkpoint& checkpoint, Context& context);

}  // namespace puna
