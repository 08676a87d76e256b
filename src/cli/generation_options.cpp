#include "cli/generation_options.h"

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/wait_notice.h"

namespace puna::cli {

void override_defaults(const Arguments& args, ReadyModel& model) {
  const Tokenizer& tokenizer = model.tokenizer;
  GenerateOptions& options = model.defaults;
  options.sampler = overridden(options.sampler, args.sampler_values);
  options.show_control_tokens = args.special;
  options.stops.insert(options.stops.begin(), args.stops.begin(), args.stops.end());
  if (args.max_tokens) options.max_tokens = args.max_tokens;
  if (options.max_tokens && *options.max_tokens < 0) options.max_tokens.reset();

  SamplerSettings& sampler = options.sampler;
  sampler.order = args.sampler_order.value_or(sampler.order);
  sampler.dry_breakers = args.dry_breakers.value_or(sampler.dry_breakers);
  sampler.seed = args.seed.value_or(std::random_device()());
  sampler.biases = args.biases;
  for (const auto& [token, bias] : args.biases) {
    if (token >= tokenizer.size()) {
      fail("--logit-bias: token id {} is outside the vocabulary of {}", token, tokenizer.size());
    }
  }
  if (args.ignore_eos)
    std::ranges::copy(tokenizer.end_tokens(), std::back_inserter(sampler.banned));
  // The options were checked as they were parsed, so a bad value is the model's.
  try {
    check_settings(sampler);
  } catch (const Error& error) {
    fail("in the sampling defaults of {}, {}; give that option to override it", args.model,
         error.what());
  }
}

std::optional<int> reasoning_budget(const Arguments& args) {
  return args.reasoning_budget == -1 ? std::nullopt : args.reasoning_budget;
}

std::optional<Constraint> chosen_constraint(const Arguments& args) {
  if (!args.constraint && !args.triggers.empty())
    throw UsageError("--grammar-trigger needs a grammar");
  std::optional<Constraint> constraint = args.constraint;
  if (!constraint) return std::nullopt;
  constraint->triggers = args.triggers;
  if (!args.choices.empty()) constraint->source = to_text(args.choices);
  if (!args.constraint_file.empty()) constraint->source = read_user_text(args.constraint_file);
  return constraint;
}

Path input_path(const std::string& file) {
  return file == "-" ? descriptor_path(stdin) : Path(file);
}

std::string read_input(const std::string& file) {
  const WaitNotice notice(file == "-" ? kStandardInput : file);
  return file == "-" ? read_text(stdin, kStandardInput) : read_text(file);
}

std::string read_user_text(const std::string& file) {
  std::string text = read_input(file);
  if (text.find('\0') != std::string::npos) {
    fail("{} holds zero bytes, as UTF-16 does; save it as UTF-8 text",
         file == "-" ? kStandardInput : file);
  }
  return text;
}

}  // namespace puna::cli
