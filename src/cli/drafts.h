#pragma once

#include "cli/options/arguments.h"
#include "runtime/scheduler/speculator.h"

namespace puna::cli {

// What --draft asks for. It opens a draft model, checks it, and gives it a share of the memory.
DraftOptions draft_options(const Arguments& args, const RecordedModel& model,
                           const Tokenizer& tokenizer, int parallel);

// Takes what a draft model needs off the memory in `sizes`.
void leave_room_for(const DraftOptions& drafts, const Arguments& args, ContextOptions& sizes);

}  // namespace puna::cli
