#include "serving/apis/routes.h"
namespace puna::serving::llama {
namespace {

struct Metric {
  std::string_view name;
  const char* help;
  double value;
};

double ratio(double amount, double base) { return base > 0 ? amount / base : 0; }

// llama-server's names, so that its dashboards keep working, and then Puna's own.
std::vector<Metric> metrics_of(const ServedModel& model, bool is_loaded) {
  const Counters& all = *model.counters;
  const auto prompt = double(all.prompt_tokens);
  const auto reply = double(all.reply_tokens);
  return {
      {"llamacpp:prompt_tokens_total", "Prompt tokens computed.", prompt},
      {"llamacpp:prompt_seconds_total", "Time spent on prompts.", all.prompt_seconds},
      {"llamacpp:prompt_tokens_seconds", "Mean prompt tokens per second.",
       ratio(prompt, all.prompt_seconds)},
      {"llamacpp:tokens_predicted_total", "Tokens generated.", reply},
      {"llamacpp:tokens_predicted_seconds_total", "Time spent on replies.", all.reply_seconds},
      {"llamacpp:predicted_tokens_seconds", "Mean generated tokens per second.",
       ratio(reply, all.reply_seconds)},
      {"llamacpp:requests_processing", "Requests that are running.", double(all.running)},
      {"llamacpp:requests_deferred", "Requests that wait or were preempted.", double(all.waiting)},
      {"llamacpp:n_tokens_max", "The longest sequence yet.", double(all.longest_sequence)},
      {"llamacpp:n_decode_total", "Steps.", double(all.steps)},
      {"llamacpp:n_busy_slots_per_decode", "Mean sequences in a step.",
       ratio(double(all.sequences_in_steps), double(all.steps))},
      {"llamacpp:spec_decode_num_drafts_total", "Drafts checked.", double(all.drafts)},
      {"llamacpp:spec_decode_num_draft_tokens_total", "Tokens in them.",
       double(all.drafted_tokens)},
      {"llamacpp:spec_decode_num_accepted_tokens_total", "Of those, the right ones.",
       double(all.accepted_tokens)},
      {"puna:cached_tokens_total", "Prompt tokens taken from the cache.",
       double(all.cached_tokens)},
      {"puna:pauses_total", "Times that a reply was preempted.", double(all.preemptions)},
      {"puna:pool_busy_bytes", "Of the pool, held by running requests.", double(all.busy_bytes)},
      {"puna:pool_held_bytes", "The same, with cached prefixes.", double(all.held_bytes)},
      {"puna:pool_limit_bytes", "The most that the pool may hold.", double(model.pool_bytes)},
      {"puna:model_loaded", "1 while the weights are in memory.", is_loaded ? 1.0 : 0.0},
  };
}

std::string heading(const Metric& metric) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric.name, metric.help,
                     metric.name.ends_with("_total") ? "counter" : "gauge");
}

std::string label_of(const ServedModel& model) {
  std::string escaped;
  for (const char letter : model.name) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return "{model=\"" + escaped + "\"}";
}

}  // namespace

std::string metrics(const Catalog& catalog) {
  const auto models = catalog.models();
  std::vector<std::string> families;
  for (const auto& model : models) {
    const std::vector<Metric> own = metrics_of(*model, catalog.is_loaded(*model));
    for (size_t i = 0; i < own.size(); ++i) {
      if (i == families.size()) families.push_back(heading(own[i]));
      families[i] += fmt::format("{}{} {}\n", own[i].name,
                                 models.size() > 1 ? label_of(*model) : "", own[i].value);
    }
  }
  std::string text;
  for (const std::string& family : families) text += family;
  if (const DiskCache* disk = catalog.disk()) {
    const Metric size{"puna:disk_cache_bytes", "Of prefixes on disk.", double(disk->bytes())};
    text += heading(size) + fmt::format("{} {}\n", size.name, size.value);
  }
  return text;
}

}  // namespace puna::serving::llama
