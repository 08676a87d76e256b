#pragma once

#include <memory>

#include "cli/options/arguments.h"
#include "runtime/load/ready_model.h"
#include "weights/hub/hub.h"

// Translates the command line for runtime/load, and shows its progress and notes.
namespace puna::cli {

hub::Events download_events();

// MODEL as a local path. A hub name is downloaded and, if it asks for that, quantized.
Path locate_model(const std::string& model, hub::Need need = hub::Need::everything,
                  int threads = 0);

// Opens MODEL with its adapters, on all ranks under mpirun. With no purpose, it is the one that the
// model's files state.
OpenModel open_model(const Arguments& args, std::optional<Purpose> purpose = Purpose::generation,
                     bool converts_to_gguf = false);
// The same for a command that drafts, so the plan may have the model's MTP head.
OpenModel open_to_generate(const Arguments& args, std::optional<Purpose> purpose);

// Adds the tokenizer, the chat template if the model `chats`, and the sampling defaults.
ReadyModel ready_model(const Arguments& args, OpenModel open, bool chats);

// Applies --draft and its limits. A draft model's memory comes out of `sizes`.
void choose_drafters(const Arguments& args, ReadyModel& model, int parallel, ContextOptions& sizes);

// Null without --cache-dir.
std::unique_ptr<DiskCache> open_disk_cache(const Arguments& args, DiskCache::Warn warn);

ContextOptions context_options(const Arguments& args, size_t expected_tokens = 0);
std::unique_ptr<Context> load_context(const OpenModel& model, const ContextOptions& options);

}  // namespace puna::cli
