#include "base/error.h"
#include "base/numbers.h"
#include "cli/commands/commands.h"
#include "cli/loading.h"
#include "cli/terminal/json_output.h"
#include "runtime/load/text_parts.h"
#include "runtime/placement/placement.h"

namespace puna::cli {
namespace {

struct Totals {
  int64_t tensors = 0;
  int64_t weights = 0;
  uint64_t bytes = 0;

  void add(const Tensor& tensor) {
    ++tensors;
    weights += tensor.weights();
    bytes += tensor.size();
  }
};

struct Description {
  Totals all;
  std::map<std::string_view, Totals> types;
  std::optional<ChatTemplate> chat_template;
  SamplerSettings sampler;
  Footprint memory;
  std::shared_ptr<const Placement> placement = {};

  double bits_per_weight() const { return 8.0 * double(all.bytes) / double(all.weights); }
};

int vocabulary_of(const RecordedModel& model) {
  return model.purpose == Purpose::embedding ? model.plan.entries.at(Role::main).vocabulary
                                             : model.plan.result_width();
}

// How the model pools, or null if it generates.
OrderedJson describe_embedding(const RecordedModel& model) {
  if (model.purpose != Purpose::embedding) return {};
  const EmbeddingRecipe& recipe = model.recipe;
  std::string pooling;
  for (const Pooling one : recipe.poolings) {
    pooling += fmt::format("{}{}", pooling.empty() ? "" : "+", pooling_name(one));
  }
  return {{"width", model.embedding_size()},
          {"pooling", recipe.refusal.empty() ? pooling : "unknown"},
          {"normalized", recipe.normalises},
          {"prompts", recipe.prompts},
          {"default_prompt", recipe.usual_prompt}};
}

// What goes to each device. Empty if the CPU has it all.
OrderedJson describe_parts(const Placement* placement) {
  OrderedJson parts = OrderedJson::array();
  for (size_t i = 0; placement->uses_gpu() && i < placement->parts.size(); ++i) {
    const Placement::Part& part = placement->parts[i];
    OrderedJson& own = parts.emplace_back(
        OrderedJson{{"device", part.device->name()},
                    {"first_layer", part.first_layer},
                    {"layers", std::min(part.end_layer, placement->layers) - part.first_layer},
                    {"output", part.end_layer > placement->layers}});
    own.update(part.device->is_gpu() ? OrderedJson{{"name", part.device->description()},
                                                   {"weights", part.weights},
                                                   {"working", part.working},
                                                   {"cache", part.cache}}
                                     : OrderedJson{{"expert_layers", placement->cpu_expert_layers},
                                                   {"weights", placement->host.weights}});
  }
  return parts;
}

void print_as_json(const OpenModel& model, const Description& about) {
  OrderedJson types;
  for (const auto& [name, totals] : about.types) {
    types[std::string(name)] = {
        {"tensors", totals.tensors}, {"parameters", totals.weights}, {"bytes", totals.bytes}};
  }
  const Footprint& memory = about.memory;
  const SamplerSettings& sampler = about.sampler;
  print_json({
      {"path", model.checkpoint.path.string()},
      {"architecture", model.recorded.architecture},
      {"layers", model.recorded.layers},
      {"vocabulary", vocabulary_of(model.recorded)},
      {"context_length", model.recorded.context_length},
      {"parameters", about.all.weights},
      {"bytes", about.all.bytes},
      {"bits_per_weight", about.bits_per_weight()},
      {"types", types},
      {"embedding", describe_embedding(model.recorded)},
      {"sampling",
       {{"temperature", sampler.temperature},
        {"top_k", sampler.top_k},
        {"top_p", sampler.top_p},
        {"min_p", sampler.min_p},
        {"repeat_penalty", sampler.repeat_penalty}}},
      {"memory",
       {{"context_size", memory.context_size},
        {"weights", memory.weights},
        {"adapters", memory.adapters},
        {"working", memory.working - memory.adapters},
        {"cache", memory.cache(memory.held_tokens)},
        {"total", memory.total()}}},
      {"placement", describe_parts(about.placement.get())},
      {"chat_template",
       about.chat_template ? OrderedJson(about.chat_template->source()) : OrderedJson()},
  });
}

void print_as_text(const OpenModel& model, const Description& about) {
  const auto line = [](std::string_view label, std::string_view value) {
    print(fmt::format("{:16}{}\n", label, value));
  };
  const RecordedModel& recorded = model.recorded;
  line("path", model.checkpoint.path.string());
  line("architecture", fmt::format("{}, {} layers", recorded.architecture, recorded.layers));
  line("vocabulary", fmt::format("{} tokens", vocabulary_of(recorded)));
  line("context length", fmt::format("{} tokens", recorded.context_length));
  line("weights",
       fmt::format("{:.1f} million in {}, {:.2f} bits per weight", double(about.all.weights) / 1e6,
                   format_bytes(about.all.bytes), about.bits_per_weight()));
  for (const auto& [name, totals] : about.types) {
    line(fmt::format("  {}", name),
         fmt::format("{} in {} tensors", format_bytes(totals.bytes), totals.tensors));
  }
  const SamplerSettings& sampler = about.sampler;
  if (const OrderedJson embedding = describe_embedding(recorded); !embedding.is_null()) {
    line("embedding", fmt::format("{} wide, {} pooling{}", embedding["width"].get<int>(),
                                  embedding["pooling"].get<std::string>(),
                                  recorded.recipe.normalises ? ", normalized" : ""));
    for (const auto& [name, prompt] : recorded.recipe.prompts) {
      if (!prompt.empty()) line("  prompt", fmt::format("{}: {}", name, quote(prompt)));
    }
  } else {
    line("sampling",
         fmt::format("--temp {:g} --top-k {} --top-p {:g} --min-p {:g} --repeat-penalty {:g}",
                     sampler.temperature, sampler.top_k, sampler.top_p, sampler.min_p,
                     sampler.repeat_penalty));
  }
  const Footprint& memory = about.memory;
  line("memory",
       fmt::format("{} with {} tokens held", format_bytes(memory.total()), memory.held_tokens));
  line("  weights", format_bytes(memory.weights));
  if (memory.adapters > 0) line("  adapters", format_bytes(memory.adapters));
  line("  working", format_bytes(memory.working - memory.adapters));
  line("  cache",
       fmt::format("{}, taken as it fills", format_bytes(memory.cache(memory.held_tokens))));
  line("devices", device_names(*about.placement));
  line("chat template", about.chat_template ? "\n" + about.chat_template->source() : "none");
}

// Prints the notes that `puna run` would. A model that cannot run here is still described.
std::shared_ptr<const Placement> foresee_a_run(const Footprint& needs,
                                               const ContextOptions& options) {
  try {
    const Budget budget = divide_memory(needs, options);
    std::ranges::for_each(memory_notices(budget), note);
    return budget.placement;
  } catch (const Error& error) {
    note(fmt::format("It cannot run: {}", error.what()));
    return std::make_shared<Placement>();
  }
}

}  // namespace

void inspect(const Arguments& args) {
  const OpenModel model = open_model(args, std::nullopt);
  Description about{.chat_template = load_chat_template(model.checkpoint),
                    .sampler = load_generation_defaults(model.checkpoint).sampler,
                    .memory = footprint(model.recorded, context_options(args))};
  if (about.chat_template && !about.chat_template->problem().empty()) {
    note("The chat template cannot be used: " + about.chat_template->problem());
    about.chat_template.reset();
  }
  for (const auto& [name, tensor] : model.checkpoint.tensors) {
    about.all.add(tensor);
    about.types[tensor.format->name].add(tensor);
  }
  about.placement = foresee_a_run(about.memory, context_options(args));
  (args.json ? print_as_json : print_as_text)(model, about);
}

}  // namespace puna::cli
