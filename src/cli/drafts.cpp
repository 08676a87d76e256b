#include "cli/drafts.h"

#include "base/error.h"
#include "base/resources.h"
#include "cli/loading.h"
#include "engine/text_parts.h"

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
  if (model.has_encoder() || open->recorded.has_encoder())
    fail("a model with an encoder neither drafts nor takes a draft model");
  check_draft_vocabulary(tokenizer, load_tokenizer(open->checkpoint, args.tokenizer_family));
  options.model = {open, &open->recorded};
  const int wanted = args.context_size > 0 ? args.context_size : model.context_length;

  const Footprint needs = footprint(open->recorded, options.context);
  // A recurrent model holds two states for each reply.
  const uint64_t cache =
      std::min(needs.cache(std::min(wanted, needs.context_size)) * 2 * (parallel + 1),
               memory_limit(args) / 8);
  options.context.memory = needs.weights + needs.working + std::max(cache, 2 * needs.cache(1));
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

uint64_t memory_beside(uint64_t draft_bytes, const Arguments& args) {
  if (draft_bytes == 0) return args.memory;
  const uint64_t limit = memory_limit(args);
  if (draft_bytes > limit * 3 / 4) {
    fail("--draft {} needs {} of the memory limit of {}; raise --memory, or draft with ngram",
         args.draft, format_bytes(draft_bytes), format_bytes(limit));
  }
  return limit - draft_bytes;
}

}  // namespace puna::cli
