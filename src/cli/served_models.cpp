#include "cli/served_models.h"

#include "base/error.h"
#include "base/os/program/process.h"
#include "cli/drafts.h"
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

std::unique_ptr<ServedModel> open_model(Arguments args, const std::string& source) {
  args.model = source;
  const std::optional<Pooling> pooling = chosen_pooling(args);
  OpenModel open(args, args.embeds || pooling ? std::optional(Purpose::embedding) : std::nullopt,
                 pooling);
  const EmbeddingRecipe& recipe = open.recorded.recipe;
  const bool generates = open.recorded.purpose == Purpose::generation;
  if (!generates && !recipe.refusal.empty()) fail("{}: {}", source, recipe.refusal);
  if (!generates && recipe.pooling_is_assumed) {
    note(fmt::format("{} names no pooling, so this is {}; --pooling chooses another.", source,
                     pooling_name(recipe.poolings[0])));
  }
  Tokenizer tokenizer = load_tokenizer(open.checkpoint, args.tokenizer_family);
  auto chat_template = generates ? chosen_template(args, open.checkpoint, tokenizer) : std::nullopt;
  auto defaults =
      generates ? generate_options(args, open.checkpoint, tokenizer) : GenerateOptions();
  defaults.sampler.seed = args.seed.value_or(serving::kRandomSeed);
  const DraftOptions drafts =
      generates ? draft_options(args, open.recorded, tokenizer, args.seats) : DraftOptions();
  std::unique_ptr<ServedModel> model(new ServedModel{
      short_name(source), source, std::make_shared<Checkpoint>(std::move(open.checkpoint)),
      std::move(open.recorded), tokenizer, Prompter(tokenizer, std::move(chat_template)),
      std::move(defaults), args.reasons, reasoning_budget(args)});
  model->batching.drafts = drafts;
  return model;
}

std::vector<std::unique_ptr<ServedModel>> open_models(const Arguments& args,
                                                      const std::vector<std::string>& sources) {
  if (args.aliases.size() > sources.size())
    throw UsageError("--alias has more names than there are models");
  if (!args.adapters.empty() && sources.size() > 1) {
    throw UsageError("an adapter is made for one model, so with --lora serve only that one");
  }
  std::vector<std::unique_ptr<ServedModel>> models;
  std::map<std::string, int> uses;
  for (const std::string& source : sources)
    ++uses[models.emplace_back(open_model(args, source))->name];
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

std::unique_ptr<DiskCache> open_disk_cache(const Arguments& args) {
  survive_file_size_limit();
  if (args.cache_folder.empty()) return nullptr;
  return std::make_unique<DiskCache>(args.cache_folder, args.cache_size, log_line);
}

serving::Catalog make_catalog(const Arguments& args, const std::vector<std::string>& sources,
                              bool paces_prompts, DiskCache* disk) {
  std::vector<std::unique_ptr<ServedModel>> models = open_models(args, sources);
  ContextOptions sizes = context_options(args);
  for (const auto& model : models) leave_room_for(model->batching.drafts, args, sizes);
  return {std::move(models), {sizes, args.seats, args.kv_tokens, paces_prompts, disk}, log_line};
}

}  // namespace

ServedModels::ServedModels(const Arguments& args, const std::vector<std::string>& sources,
                           bool paces_prompts)
    : disk_(open_disk_cache(args)),
      catalog_(make_catalog(args, sources, paces_prompts, disk_.get())) {}

}  // namespace puna::cli
