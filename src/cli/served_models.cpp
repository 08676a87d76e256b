#include "cli/served_models.h"

#include "base/error.h"
#include "cli/generation_options.h"
#include "cli/loading.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {
namespace {

using serving::ServedModel;

// A hub name as it is, and otherwise the file's or the folder's own.
std::string short_name(const std::string& source) {
  if (!std::filesystem::exists(source)) return source;
  Path path = std::filesystem::absolute(source).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

std::unique_ptr<ServedModel> served_model(Arguments args, const std::string& source, bool is_alone,
                                          ContextOptions& sizes) {
  args.model = source;
  // An MTP head would take its memory from the other models.
  if (!is_alone && args.draft == "auto") args.draft = "ngram";
  OpenModel open = open_to_generate(args, std::nullopt);
  const bool generates = !open.recorded.embeds();
  auto model = std::make_unique<ServedModel>(ready_model(args, std::move(open), generates),
                                             short_name(source));
  model->seed = args.seed;
  // What the options give holds in every API, even where it is the same as transformers' default.
  model->llama_sampler = overridden(model->llama_sampler, args.sampler_values);
  if (args.sampler_order) model->llama_sampler.order = *args.sampler_order;
  model->reasons = args.reasons;
  model->reasoning_budget = reasoning_budget(args);
  if (generates) choose_drafters(args, *model, args.slots, sizes);
  return model;
}

std::vector<std::unique_ptr<ServedModel>> open_models(const Arguments& args,
                                                      const std::vector<std::string>& sources,
                                                      ContextOptions& sizes) {
  if (args.aliases.size() > sources.size())
    throw UsageError("--alias has more names than there are models");
  if (!args.adapters.empty() && sources.size() > 1) {
    throw UsageError("an adapter is made for one model, so with --lora serve only that one");
  }
  std::vector<std::unique_ptr<ServedModel>> models;
  std::map<std::string, int> uses;
  for (const std::string& source : sources)
    ++uses[models.emplace_back(served_model(args, source, sources.size() == 1, sizes))->name];
  std::set<std::string> names;
  for (size_t i = 0; i < models.size(); ++i) {
    std::string& name = models[i]->name;
    if (uses[name] > 1) name = sources[i];
    if (i < args.aliases.size()) name = args.aliases[i];
    if (!names.insert(name).second) {
      throw UsageError(
          fmt::format("two models have the name {}; --alias gives others", quote(name)));
    }
  }
  return models;
}

serving::Catalog make_catalog(const Arguments& args, const std::vector<std::string>& sources,
                              ServedModels::Use use, DiskCache* disk) {
  ContextOptions sizes = context_options(args);
  std::vector<std::unique_ptr<ServedModel>> models = open_models(args, sources, sizes);
  const bool is_server = use == ServedModels::Use::server;
  serving::Catalog::Reopen reopen;
  if (is_server && args.ranks == nullptr) {
    reopen = [&args, is_alone = sources.size() == 1](const std::string& source) {
      ContextOptions own_sizes = context_options(args);
      return served_model(args, source, is_alone, own_sizes);
    };
  }
  return {
      std::move(models), {sizes, args.slots, args.kv_tokens, is_server, disk}, log_line, reopen};
}

}  // namespace

ServedModels::ServedModels(const Arguments& args, const std::vector<std::string>& sources, Use use)
    : disk_(open_disk_cache(args, log_line)),
      catalog_(make_catalog(args, sources, use, disk_.get())) {}

}  // namespace puna::cli
