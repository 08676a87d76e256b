#include "runtime/load/ready_model.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/os/resources.h"
#include "runtime/placement/placement.h"

namespace puna {
namespace {

// A draft model goes whole to the first GPU, unless it would take more than half of that.
void place_draft_model(DraftOptions& drafts, uint64_t cache, const DeviceChoice& devices,
                       const Log& log) {
  const std::vector<const Device*> gpus = chosen_gpus(devices);
  if (gpus.empty()) return;
  DeviceChoice first{.kind = DeviceChoice::Kind::gpus,
                     .gpus = {gpus[0]->name()},
                     .layers = DeviceChoice::kAllLayers,
                     .memory = devices.memory};
  const uint64_t room = usable_gpu_memory(first);
  const Footprint there = footprint(*drafts.model, {.devices = first});
  first.memory = bytes_on(*gpus[0], there) + 2 * std::max(cache, 2 * there.cache(1));
  if (first.memory > room / 2) {
    return log(fmt::format("The draft model runs on the CPU, since it would take over half of {}.",
                           gpus[0]->name()));
  }
  drafts.context = {.memory = there.working, .devices = first};
  log(fmt::format("{} keeps {} for the draft model.", gpus[0]->name(), format_bytes(first.memory)));
}

}  // namespace

ReadyModel::ReadyModel(OpenModel open, Tokenizer text, Prompter chat, const Reporter& reporter)
    : OpenModel(std::move(open)), tokenizer(std::move(text)), prompter(std::move(chat)) {
  if (!recorded.embeds()) {
    const GenerationDefaults own = load_generation_defaults(checkpoint);
    for (const std::string& key : own.unsupported) {
      reporter.log(
          fmt::format("The model suggests a value for {}, which Puna does not support yet.", key));
    }
    defaults = {.sampler = own.sampler, .stops = own.stops, .max_tokens = own.max_tokens};
  } else if (!recorded.recipe.refusal.empty()) {
    fail("{}: {}", source, recorded.recipe.refusal);
  } else if (recorded.recipe.pooling_is_assumed) {
    reporter.log(fmt::format("{} names no pooling, so this is {}{}.",
                             reporter.is_program ? source : "The model",
                             pooling_name(recorded.recipe.poolings[0]),
                             reporter.if_program("; --pooling chooses another")));
  }
}

WatchedFiles ReadyModel::watched_files() const {
  WatchedFiles all = recorded.files;
  if (drafts.model != nullptr) all.add(drafts.model->files);
  return all;
}

void ReadyModel::set_draft_model(const DraftSource& draft, int parallel, ContextOptions& sizes,
                                 const Reporter& reporter) {
  if (recorded.has_encoder() || draft.recorded->has_encoder())
    fail("a model with an encoder neither drafts nor takes a draft model");
  if (draft.recorded->embeds()) fail("the draft model gives no logits");
  check_draft_vocabulary(tokenizer, draft.tokenizer);
  drafts.model = draft.recorded;

  const uint64_t limit = sizes.memory > 0 ? sizes.memory : usable_memory();
  const uint64_t unused = limit - (sizes.weights != nullptr ? sizes.weights->bytes : 0);
  const Footprint needs = footprint(*drafts.model, {});
  const int tokens = sizes.context_size > 0 ? sizes.context_size : recorded.context_length;
  // A recurrent model holds two states for each reply.
  const uint64_t cache =
      std::min(needs.cache(std::min(tokens, needs.context_size)) * 2 * (parallel + 1), unused / 8);
  drafts.context = {.memory = needs.weights + needs.working + std::max(cache, 2 * needs.cache(1)),
                    .weights = draft.weights};
  if (draft.weights == nullptr) place_draft_model(drafts, cache, sizes.devices, reporter.log);

  // Weights that are loaded already count against the limit of their own model.
  const uint64_t bytes = drafts.context.memory - (draft.weights != nullptr ? needs.weights : 0);
  if (bytes > limit * 3 / 4) {
    fail("the draft model needs {} of the memory limit of {}{}", format_bytes(bytes),
         format_bytes(limit), reporter.if_program("; raise --memory, or draft with ngram"));
  }
  sizes.memory = limit - bytes;
  sizes.devices.held_back += drafts.context.devices.memory;
}

}  // namespace puna
