#include "runtime/load/open_model.h"

#include "base/error.h"
#include "base/os/system.h"
#include "models/adapters/apply.h"
#include "models/convert/convert.h"
#include "runtime/placement/footprint.h"
#include "weights/checkpoint/old_checkpoint.h"

namespace puna {
namespace {

bool wants_float_activations() {
  const std::string wanted = environment_value("PUNA_ACTIVATIONS");
  if (wanted.empty() || wanted == "f32") return !wanted.empty();
  fail("PUNA_ACTIVATIONS is {}, but it must be f32 or empty", quote(wanted));
}

// A head whose token is accepted three times in four then gains more than the free drafters do.
constexpr double kCostliestMtpHead = 0.4;

void note_unused_head(std::string_view reason, const Log& log) {
  log(fmt::format("The MTP head is not used: {}.", reason));
}

RecordedModel record_with_options(const Checkpoint& files, Purpose purpose,
                                  const OpenOptions& options, const Log& log) {
  std::string problem;
  if (options.has_room_for_mtp_head) {
    PlanOptions with_head = options.plan;
    with_head.wants_draft_entry = true;
    try {
      RecordedModel model = record_model(files, purpose, options.pooling, with_head);
      if (!model.plan.entries.contains(Role::draft) || mtp_cost(model.plan) <= kCostliestMtpHead)
        return model;
    } catch (const Error& error) {
      problem = error.what();
    }
  }
  RecordedModel model = record_model(files, purpose, options.pooling, options.plan);
  if (!problem.empty()) note_unused_head(problem, log);
  return model;
}

OpenModel record_plan(std::string source, std::shared_ptr<const Checkpoint> files, Purpose purpose,
                      const OpenOptions& options, const Reporter& reporter) {
  RecordedModel recorded = record_with_options(*files, purpose, options, reporter.log);
  OpenModel model{std::move(source), std::move(files), std::move(recorded)};
  if (options.purpose && model.recorded.purpose != purpose) {
    fail("{} is an encoder, which gives embeddings and no logits{}", model.source,
         reporter.if_program("; use `puna embed`"));
  }
  std::vector<Adapter> adapters;
  for (const AdapterFile& file : options.adapters) {
    adapters.push_back(open_adapter(file.path, model.checkpoint, reporter.log));
    model.adapter_files.push_back(adapters.back().files);
  }
  const auto finish_plan = [&] {
    model.recorded.plan.rounds_to_bfloat = !wants_float_activations();
    for (size_t i = 0; i < adapters.size(); ++i)
      attach_adapter(adapters[i], options.adapters[i].scale, model.checkpoint, model.recorded);
  };
  finish_plan();
  if (options.has_room_for_mtp_head && model.recorded.plan.entries.contains(Role::draft) &&
      !options.has_room_for_mtp_head(model.recorded)) {
    note_unused_head("it would take memory that the weights or the KV cache can use", reporter.log);
    model.recorded = record_model(model.checkpoint, purpose, options.pooling, options.plan);
    finish_plan();
  }
  return model;
}

}  // namespace

Checkpoint open_model_files(const Path& path, const Log& log, FolderWeights weights) {
  Checkpoint checkpoint = open_checkpoint(path, weights);
  std::ranges::for_each(conversion_notes(checkpoint), log);
  return checkpoint;
}

Adapter open_adapter(const Path& path, const Checkpoint& model, const Log& log) {
  Adapter adapter = read_adapter(path, model);
  std::ranges::for_each(conversion_notes(*adapter.files), log);
  return adapter;
}

OpenModel open_model(std::string source, const Path& path, const OpenOptions& options,
                     const Reporter& reporter) {
  const auto files = std::make_shared<Checkpoint>(open_model_files(path, reporter.log));
  const Purpose purpose = options.purpose ? *options.purpose : usual_purpose(*files);
  if (options.converts_to_gguf && files->is_folder)
    *files = as_gguf(std::move(*files), reporter.log);
  std::vector<std::shared_ptr<const Checkpoint>> merged;
  for (const auto& [file, scale] : options.merged_adapters) {
    const Adapter adapter = open_adapter(file, *files, reporter.log);
    merge_adapter(adapter, scale, *files, record_model(*files, purpose));
    merged.push_back(adapter.files);
  }
  OpenModel model = record_plan(std::move(source), files, purpose, options, reporter);
  std::ranges::copy(merged, std::back_inserter(model.adapter_files));
  return model;
}

OpenModel open_model(std::string source, std::shared_ptr<const Checkpoint> files,
                     const OpenOptions& options, const Reporter& reporter) {
  const Purpose purpose = options.purpose ? *options.purpose : usual_purpose(*files);
  return record_plan(std::move(source), std::move(files), purpose, options, reporter);
}

}  // namespace puna
