#pragma once

#include <memory>

#include "cli/options/arguments.h"
#include "runtime/context/context.h"
#include "weights/hub/hub.h"

// The steps from a MODEL argument to a context, with their progress and notes.
namespace puna::cli {

hub::Events download_events();

// A path if there is one, and otherwise a name on the hub, which `threads` may have to quantize.
Path locate_model(const std::string& model, hub::Need need = hub::Need::everything,
                  int threads = 0);

std::optional<Pooling> chosen_pooling(const Arguments& args);

struct OpenModel {
  // With no purpose, it is the one that the model's files state.
  explicit OpenModel(const Arguments& args, std::optional<Purpose> purpose = Purpose::generation,
                     std::optional<Pooling> pooling = {});

  // The constructor does this. A plan that is recorded anew needs it again.
  void attach_adapters(const Arguments& args);
  // Into the checkpoint, which is then in GGUF's terms.
  void merge_adapters(const Arguments& args);

  Checkpoint checkpoint;
  RecordedModel recorded;
};

ContextOptions context_options(const Arguments& args, size_t expected_tokens = 0);
std::unique_ptr<Context> load_context(const OpenModel& model, const ContextOptions& options);

}  // namespace puna::cli
