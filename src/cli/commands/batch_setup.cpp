#include "cli/commands/batch_setup.h"

#include "runtime/context/fingerprint.h"
#include "serving/apis/routes.h"

namespace puna::cli {
namespace {

Digest digest_of_weights_and_options(const Arguments& args, const serving::ServedModel& model,
                                     ThreadPool& threads) {
  OrderedJson settings = serving::llama::default_settings_json(model, model.defaults);
  if (model.seed == serving::llama::kAnySeed) settings["is_seed_fixed"] = true;
  settings["n_ctx"] = args.context_size;  // as asked for: what fits varies with free memory
  const std::optional<ChatTemplate>& chat_template = model.prompter.chat_template();
  const OrderedJson all = {settings,
                           chat_template ? chat_template->source() : "",
                           args.biases,
                           args.key_format->name,
                           args.value_format->name,
                           args.tokenizer_family,
                           args.pooling.value_or(""),
                           args.embeds,
                           args.special,
                           args.reasons ? OrderedJson(*args.reasons) : nullptr,
                           model.reasoning_budget.value_or(-1)};
  return digest_of(to_text(all), digest_of_files(model.checkpoint, threads));
}

// The files of a folder that its tokenizer, templates, defaults and embedding recipe come from.
std::vector<Path> settings_files(const serving::ServedModel& model) {
  if (!model.checkpoint.is_folder) return {};
  std::vector<Path> files;
  for (const char* name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
        "chat_template.json", "additional_chat_templates/tool_use.jinja", "generation_config.json",
        "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"}) {
    files.push_back(model.checkpoint.path / name);
  }
  for (const Path& folder : model.recorded.recipe.module_folders)
    files.push_back(folder / "config.json");
  std::erase_if(files, [](const Path& file) { return !is_regular_file(file); });
  return files;
}

}  // namespace

BatchSetup batch_setup(const Arguments& args, const serving::ServedModel& model) {
  ThreadPool threads(1);
  const Digest early = digest_of_weights_and_options(args, model, threads);
  std::vector<Path> files = settings_files(model);
  OrderedJson rest =
      OrderedJson::array({args.kv_tokens, args.is_strict, model.llama_sampler.repeat_last_n,
                          model.llama_sampler.dry_last_n, args.sampler_order.has_value()});
  for (const Path& file : files)
    rest.push_back({file.filename().string(), to_hex(digest_of(read_text(file)))});
  for (const auto& dense : model.recorded.recipe.dense_files) {
    rest.push_back(to_hex(digest_of_files(*dense, threads)));
    std::ranges::copy(dense->weight_paths, std::back_inserter(files));
  }
  for (const AttachedAdapter& adapter : model.recorded.plan.adapters)
    rest.push_back(to_hex(adapter.digest));
  for (const auto& adapter : model.adapter_files) {
    std::ranges::copy(adapter->weight_paths, std::back_inserter(files));
    if (adapter->is_folder) files.push_back(adapter->path / "adapter_config.json");
  }
  return {digest_of(to_text(rest), early), early, std::move(files)};
}

}  // namespace puna::cli
