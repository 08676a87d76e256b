#include <cmath>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/loading.h"
#include "cli/terminal/line_reader.h"
#include "cli/terminal/terminal.h"
#include "runtime/scheduler/embedder.h"
#include "runtime/scheduler/scheduler.h"

namespace puna::cli {
namespace {

constexpr ptrdiff_t kTextsAtOnce = 1024;  // each step of the scheduler looks through its queue

std::optional<std::string> chosen_prompt(const Arguments& args, const EmbeddingRecipe& recipe) {
  if (args.query && !recipe.ranks()) fail("--query needs a model that ranks, and this one embeds");
  if (args.normalise == true && recipe.ranks()) fail("--normalize does not apply to scores");
  if (!args.prompt_name) return args.prefix;
  if (!recipe.prompts.contains(*args.prompt_name)) {
    std::string names;
    for (const auto& [name, prompt] : recipe.prompts) names += fmt::format(" {}", quote(name));
    fail("the model has no prompt {}; it has{}, and --prefix gives any text",
         quote(*args.prompt_name), names.empty() ? " none" : names);
  }
  return recipe.prompts.at(*args.prompt_name);
}

TokenPair encode_pair(const Embedder& embedder, const Arguments& args, std::string_view line) {
  if (args.query || line.empty()) return embedder.encode(args.query.value_or(""), line);
  const size_t tab = line.find('\t');
  if (tab == std::string_view::npos) {
    fail("this model scores pairs; put a tab between the query and the document, or give --query");
  }
  return embedder.encode(line.substr(0, tab), line.substr(tab + 1));
}

// Each number has the fewest digits that give the same float back.
void print_row(size_t line, std::span<const float> row) {
  std::string text = "[";
  for (const float value : row) {
    if (!std::isfinite(value)) {
      fail("line {}: the result is not finite, so the model's file may be damaged", line);
    }
    fmt::format_to(std::back_inserter(text), "{}{}", text.size() > 1 ? "," : "", value);
  }
  print(text + "]\n");
}

}  // namespace

void embed(const Arguments& args) {
  if (args.file.empty() && is_terminal(stdin)) throw UsageError("give -f FILE or piped input");
  LineReader reader(args.file);
  const ReadyModel model = ready_model(args, open_model(args, Purpose::embedding), false);
  const EmbeddingRecipe& recipe = model.recorded.recipe;
  const std::optional<std::string> prompt = chosen_prompt(args, recipe);
  const Tokenizer& tokenizer = model.tokenizer;
  const std::unique_ptr<Context> context = load_context(model, context_options(args));
  const Embedder embedder(*context, tokenizer, prompt);
  Scheduler scheduler(*context, tokenizer, {});

  size_t printed = 0;
  for (std::vector<std::string> lines; !(lines = reader.read_some()).empty();) {
    // Every line before a bad one is answered, wherever the batches happen to end.
    std::vector<TokenPair> texts;
    std::optional<std::string> problem;
    try {
      for (const std::string& line : lines) {
        texts.push_back(recipe.ranks() ? encode_pair(embedder, args, line) : embedder.encode(line));
        if (const auto notice = left_out_notice(tokenizer, line)) {
          note(fmt::format("Line {}: {}", printed + texts.size(), *notice));
        }
      }
    } catch (const Error& error) {
      problem = error.what();
    }
    for (auto next = texts.begin(); next != texts.end();) {
      const auto first = std::exchange(next, next + std::min(kTextsAtOnce, texts.end() - next));
      Generation request = embedder.request({first, next});
      request.on_event = [&](Event event) {
        if (event.finish != Finish::end_token) fail("{}", event.detail);
        if (args.normalise.value_or(recipe.normalises)) scale_to_unit_length(event.embedding);
        print_row(++printed, event.embedding);
      };
      scheduler.add(scheduler.prepare(std::move(request)));
      while (!scheduler.is_idle()) scheduler.step();
    }
    if (problem) fail("line {}: {}", printed + 1, *problem);
  }
}

}  // namespace puna::cli
