#include "cli/drafts.h"

#include "base/error.h"
#include "base/os/resources.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"
#include "runtime/load/text_parts.h"

namespace puna::cli {
namespace {

uint64_t memory_limit(const Arguments& args) {
  return args.memory > 0 ? args.memory : usable_memory();
}

void add_model(DraftOptions& options, const Arguments& args, const RecordedModel& model,
               const Tokenizer& tokenizer, int parallel) {
  Arguments plain;
  plain.model = args.draft;
  const auto open = std::make_shared<const OpenModel>(plain);
  options.set_model(
      {open, &open->recorded}, model,
      {.context_size = args.context_size, .memory = memory_limit(args), .devices = args.devices},
      parallel);
  check_draft_vocabulary(tokenizer, load_tokenizer(open->checkpoint, args.tokenizer_family));
  if (const auto gpus = chosen_gpus(args.devices); !gpus.empty()) {
    note(options.context.devices.needs_gpu()
             ? fmt::format("{} keeps {} for the draft model.", gpus[0]->name(),
                           format_bytes(options.context.devices.memory))
             : fmt::format("The draft model runs on the CPU, since it would take over half of {}.",
                           gpus[0]->name()));
  }
}

}  // namespace

DraftOptions draft_options(const Arguments& args, const RecordedModel& model,
                           const Tokenizer& tokenizer, int parallel) {
  if (args.draft == "none") {
    if (args.draft_least > 0)
      throw UsageError("--spec-draft-n-min needs a drafter, but --draft is none");
    return {.most = 0};
  }
  DraftOptions options{.least = args.draft_least.value_or(0)};
  options.most = args.draft_most.value_or(std::max(options.most, options.least));
  if (options.least > options.most)
    throw UsageError("--spec-draft-n-min is over --spec-draft-n-max");
  if (args.draft == "mtp" && !model.plan.entries.contains(Role::draft)) {
    fail(
        "--draft mtp: {} has no head for further tokens that Puna can run; only Qwen3-Next and "
        "Qwen3.5 files may",
        args.model);
  }
  if (args.draft != "mtp" && args.draft != "ngram") {
    with_context("--draft " + args.draft,
                 [&] { add_model(options, args, model, tokenizer, parallel); });
  }
  return options;
}

void leave_room_for(const DraftOptions& drafts, const Arguments& args, ContextOptions& sizes) {
  const uint64_t draft_bytes = drafts.context.memory;
  if (draft_bytes == 0) return;
  const uint64_t limit = sizes.memory > 0 ? sizes.memory : usable_memory();
  if (draft_bytes > limit * 3 / 4) {
    fail("--draft {} needs {} of the memory limit of {}; raise --memory, or draft with ngram",
         args.draft, format_bytes(draft_bytes), format_bytes(limit));
  }
  sizes.memory = limit - draft_bytes;
  sizes.devices.held_back += drafts.context.devices.memory;
}

}  // namespace puna::cli
