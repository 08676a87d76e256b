#pragma once

#include "cli/arguments.h"
#include "engine/speculator.h"

namespace puna::cli {

// What --draft asks for. It opens a draft model, checks it, and gives it a share of the memory.
DraftOptions draft_options(const Arguments& args, const RecordedModel& model,
                           const Tokenizer& tokenizer, int parallel);

// What is left of --memory beside a draft model's share. Zero stays zero if there is none.
uint64_t memory_beside(uint64_t draft_bytes, const Arguments& args);

}  // namespace puna::cli
