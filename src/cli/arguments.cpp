#include "cli/arguments.h"

#include <utf8proc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/values.h"

namespace puna::cli {
namespace {

constexpr int kMaxThreads = 4096;
constexpr int kMaxTokens = 1 << 28;
constexpr int kMaxBatch = 1 << 20;

// llama.cpp's spellings with one dash, which the parser would take for runs of letters.
const std::map<std::string_view, std::string_view> kOneDashNames = {
    {"-ctk", "--cache-type-k"}, {"-ctv", "--cache-type-v"}, {"-ngl", "--n-gpu-layers"},
    {"-dev", "--device"},       {"-sys", "--system"},       {"-np", "--parallel"},
};

constexpr std::array kLaterCommands = {"serve", "batch", "quantize", "imatrix", "perplexity"};

// The options of one command.
class Command {
 public:
  Command(CLI::App& program, Arguments& arguments, const char* name, const char* help,
          void (*function)(const Arguments&))
      : app_(*program.add_subcommand(name, help)), args_(arguments) {
    app_.callback([&arguments, function] { arguments.command = function; });
  }

  CLI::App& app() { return app_; }

  // `take` gets the option's name as a message should show it, and each value that is given.
  CLI::Option* option(const std::string& names, const char* type, const char* help,
                      const std::function<void(const std::string&, const std::string&)>& take) {
    const std::string shown = names.substr(0, names.find(','));
    const auto take_all = [=](const CLI::results_t& values) {
      for (const std::string& value : values) take(shown, value);
      return true;
    };
    return app_.add_option(names, take_all, help)->type_name(type)->take_all();
  }

  template <class Target>
  CLI::Option* text(const std::string& names, const char* type, const char* help, Target& target) {
    const bool is_name = std::string_view(type) == "FILE" || std::string_view(type) == "NAME";
    const auto take = [=, &target](const std::string& name, const std::string& value) {
      if (is_name && value.empty()) throw UsageError(name + " was given an empty name");
      target = value;
    };
    return option(names, type, help, take)->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  }

  template <class Target, class Number>
  CLI::Option* number(const std::string& names, const char* help, Target& target, Number lowest,
                      Number highest) {
    return option(names, "N", help,
                  [=, &target](const std::string& name, const std::string& value) {
                    target = parse_number(name, value, lowest, highest);
                  });
  }

  // Given again, it adds to the list.
  CLI::Option* list(const std::string& names, const char* help, std::vector<int>& target,
                    int lowest, int highest) {
    return option(
        names, "N,...", help,
        [=, &target, given = false](const std::string& name, const std::string& value) mutable {
          if (!std::exchange(given, true)) target.clear();
          for (const int number : parse_list(name, value, lowest, highest)) {
            target.push_back(number);
          }
        });
  }

  // An option that is known, but for which only the `allowed` values are built.
  void limited(const std::string& names, const char* feature,
               const std::vector<std::string>& allowed = {}) {
    const auto check = [=](const std::string& name, const std::string& value) {
      if (std::ranges::count(allowed, CLI::detail::to_lower(value)) > 0) return;
      fail("{} {}: {} not supported yet{}", name, quote(value), feature,
           allowed.empty() ? "" : "; use " + allowed[0]);
    };
    option(names, "", "", check)->group("");
  }

  void model() {
    text("MODEL", "", "A GGUF file, a Hugging Face folder, or owner/repo[:TYPE] on the hub",
         args_.model)
        ->required();
  }
  void device() { limited("--device", "devices other than the CPU are", {"cpu", "none"}); }
  void threads() {
    number("-t,--threads", "Threads (default: every CPU that Puna may use)", args_.threads, -1,
           kMaxThreads);
  }
  void tokenizer_family() {
    text("--tokenizer-pre", "NAME",
         "For a GGUF that does not say: its BPE family, such as qwen2, or where SentencePiece adds "
         "a space: legacy|first|always|never",
         args_.tokenizer_family);
  }

  void cache_format(const std::string& names, const char* help, const Format*& target) {
    option(names, "TYPE", help, [&target](const std::string& name, const std::string& value) {
      target = &parse_cache_format(name, value);
    });
  }

  void placement_options() {
    number("-c,--ctx-size", "Most tokens in a sequence (default: the model's own)",
           args_.context_size, 0, kMaxTokens);
    option("--memory", "SIZE", "Most memory to use, such as 8G (default: what is available)",
           [&args = args_](const std::string& name, const std::string& value) {
             args.memory = parse_size(name, value);
           });
    device();
    cache_format("--cache-type-k", "Type of cached keys, also -ctk (default: f16)",
                 args_.key_format);
    cache_format("--cache-type-v", "Type of cached values, also -ctv (default: f16)",
                 args_.value_format);
    limited("--n-gpu-layers,--gpu-layers", "GPUs are", {"0"});
    limited("--lora", "adapters are");
  }

  void compute_options() {
    threads();
    number("-b,--batch-size", "Most tokens in a step (default: 512; less for a small model)",
           args_.batch_size, 1, kMaxBatch);
    placement_options();
  }

 private:
  CLI::App& app_;
  Arguments& args_;
};

void add_run(Command command, Arguments& args) {
  command.model();
  command.text("PROMPT,-p,--prompt", "", "What to answer; a file and piped input are added to it",
               args.text);
  command.text("-f,--file", "FILE", "Read the prompt from a file", args.file);
  auto* raw = command.app().add_flag("--raw", args.raw,
                                     "Continue the prompt as it is, with no chat template");
  auto* suffix = command.text("--suffix", "TEXT",
                              "Fill in the middle, between the prompt and this text", args.suffix);
  command.text("--system,--system-prompt", "TEXT", "The system message", args.system)
      ->excludes(raw, suffix);
  auto* named = command
                    .text("--chat-template", "NAME",
                          "Use a built-in template, such as chatml or llama3", args.template_name)
                    ->excludes(raw, suffix);
  command
      .text("--chat-template-file", "FILE", "Use this Jinja template, not the model's",
            args.template_file)
      ->excludes(raw, suffix, named);
  command.number("-n,--n-predict,--predict", "Most tokens in a reply; -1 for no limit",
                 args.max_tokens, -1, kMaxTokens);
  command.number("--temp,--temperature", "0 always takes the likeliest token", args.temperature,
                 0.0, 1e6);
  command.number("--top-k", "Keep this many of the likeliest tokens; 0 keeps all", args.top_k, -1,
                 INT32_MAX);
  command.number("--top-p", "Keep the likeliest tokens up to this probability; 1 keeps all",
                 args.top_p, 0.0, 1.0);
  command.number("--min-p", "Keep tokens this likely, relative to the likeliest; 0 keeps all",
                 args.min_p, 0.0, 1.0);
  command.number("--repeat-penalty", "Penalise tokens that have appeared; 1 is off",
                 args.repeat_penalty, 1e-6, 1e6);
  command.number("--repeat-last-n", "How far back the penalty looks; -1 for all",
                 args.repeat_last_n, -1, kMaxTokens);
  command.option("-s,--seed", "N", "The same seed gives the same reply (default: -1, a random one)",
                 [&args](const std::string& name, const std::string& value) {
                   if (value != "-1") {
                     args.seed = parse_number<uint64_t>(name, value, 0, UINT64_MAX);
                   }
                 });
  command.option("--stop,-r,--reverse-prompt", "TEXT",
                 "End the reply before this text; may be repeated",
                 [&args](const std::string& name, const std::string& value) {
                   if (value.empty()) throw UsageError(name + " takes a text that is not empty");
                   args.stops.push_back(value);
                 });
  command.app().add_flag("--ignore-eos", args.ignore_eos,
                         "Never sample a token that ends the reply");
  command.app().add_flag("--special", args.special, "Show control tokens in the reply");
  command.tokenizer_family();
  command.compute_options();
  command.limited("--grammar-file,--grammar", "grammars are");
  command.limited("--json-schema-file,--json-schema", "JSON schemas are");
  command.limited("--regex", "regular expressions are");
  command.limited("--draft", "speculation is", {"none"});
  command.app().footer(
      "Samplers that are not given take the model's own defaults, which `puna inspect` shows.");
}

void add_embed(Command command, Arguments& args) {
  command.model();
  command.text("-f,--file", "FILE", "One text on each line (default: piped input)", args.file);
  command.text("--pooling", "NAME", "mean, cls, last, max or rank (default: the model's own)",
               args.pooling);
  command.app().add_flag_function(
      "--normalize,!--no-normalize", [&args](int64_t count) { args.normalise = count > 0; },
      "Scale each embedding to length 1, or not (default: as the model says)");
  auto* prefix = command.text("--prefix", "TEXT",
                              "Put this before each text, in place of the model's default prompt",
                              args.prefix);
  command
      .text("--prompt-name", "NAME", "Put this prompt of the model's before each text",
            args.prompt_name)
      ->excludes(prefix);
  command.text("--query", "TEXT", "For a model that ranks: score each line against this",
               args.query);
  command.tokenizer_family();
  command.compute_options();
  command.app().footer(
      "Without --query, a model that ranks takes a query, a tab and a document on each line.");
}

void add_inspect(Command command, Arguments& args) {
  command.model();
  command.app().add_flag("--json", args.json, "Print JSON");
  command.compute_options();
}

void add_tokenize(Command command, Arguments& args) {
  command.model();
  auto* text = command.text("TEXT,-p,--prompt", "", "The text (default: piped input)", args.text);
  command.text("-f,--file", "FILE", "Read the text from a file", args.file)->excludes(text);
  command.app().add_flag("--no-bos", args.no_bos, "Add no token at either end");
  command.app().add_flag("--special", args.special, "Let the text spell control tokens");
  command.threads();
  command.tokenizer_family();
}

void add_logits(Command command, Arguments& args) {
  command.model();
  command.list("--ids", "The token ids", args.ids, 0, INT32_MAX)->required();
  command.list("--decoder-ids",
               "If --ids go to an encoder, the decoder's (default: its start token)",
               args.decoder_ids, 0, INT32_MAX);
  command.text("-o,--output", "FILE", "The .npy file to write", args.output)->required();
  command.number("--rows", "Keep only the last N positions", args.rows, 1, INT32_MAX);
  command.compute_options();
}

void add_bench(Command command, Arguments& args) {
  command.model();
  command.list("-p,--n-prompt", "Prompt sizes; 0 for none (default: 512)", args.prompts, 0,
               kMaxTokens);
  command.list("-n,--n-gen", "Tokens to generate; 0 for none (default: 128)", args.generated, 0,
               kMaxTokens);
  command.list("-d,--n-depth", "Tokens already in the cache (default: 0)", args.depths, 0,
               kMaxTokens);
  command.list("--parallel", "Sequences at once (default: 1)", args.parallel, 1, 4096);
  command.number("-r,--repetitions", "Runs of each test (default: 5)", args.runs, 1, 1000000);
  command.list("-t,--threads", "Threads (default: every CPU that Puna may use)", args.thread_counts,
               1, kMaxThreads);
  command.list("-b,--batch-size", "Most tokens in a step (default: 512)", args.batch_sizes, 1,
               kMaxBatch);
  command.app().add_flag("--json", args.json, "Print JSON");
  command.placement_options();
}

void add_commands(CLI::App& program, Arguments& args) {
  const auto command = [&](const char* name, const char* help, void (*function)(const Arguments&)) {
    return Command(program, args, name, help, function);
  };
  add_run(command("run", "Chat in the terminal, or answer one prompt", run), args);
  add_embed(command("embed", "Print an embedding, or a score, for each line", embed), args);
  command("pull", "Download models, or bring them up to date", pull)
      .app()
      .add_option("MODEL", args.names, "owner/repo[:TYPE]")
      ->required();
  command("list", "List the downloaded models", list)
      .app()
      .add_flag("--json", args.json, "Print JSON");
  command("rm", "Delete downloaded models", remove)
      .app()
      .add_option("MODEL", args.names, "owner/repo[:TYPE]")
      ->required();
  add_inspect(command("inspect", "Describe a model and the memory it needs", inspect), args);
  add_tokenize(command("tokenize", "Print a text's token ids", tokenize), args);
  add_logits(command("logits", "Write the logits of token ids to a NumPy file", logits), args);
  add_bench(command("bench", "Measure tokens per second", bench), args);
  Command self_test =
      command("selftest", "Check every kernel on this hardware against the reference", selftest);
  self_test.threads();
  self_test.device();
}

// The options and then, after "--", the other words, so that the parser takes no text for syntax of
// its own. In reverse, as it wants them.
std::vector<std::string> sort_words(const CLI::App& command, std::span<const char* const> words) {
  std::vector<std::string> options = {command.get_name()};
  std::vector<std::string> texts;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    if (word == "--") {
      texts.insert(texts.end(), words.begin() + ptrdiff_t(i) + 1, words.end());
      break;
    }
    const size_t equals = word.find('=');
    std::string name = word.substr(0, equals);
    if (name.size() < 2 || name[0] != '-' || std::isdigit(uint8_t(name[1])) != 0 ||
        name.find_first_of(" \n") != std::string::npos) {
      texts.push_back(word);
      continue;
    }
    if (const auto known = kOneDashNames.find(name); known != kOneDashNames.end()) {
      name = known->second;
    }
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option == nullptr || option->get_items_expected_min() == 0) {
      options.push_back(word);
      continue;
    }
    if (equals == std::string::npos && i + 1 == words.size()) {
      throw UsageError(word + " needs a value");
    }
    options.insert(options.end(),
                   {name, equals == std::string::npos ? words[++i] : word.substr(equals + 1)});
  }
  if (!texts.empty()) options.emplace_back("--");
  options.insert(options.end(), texts.begin(), texts.end());
  return {options.rbegin(), options.rend()};
}

}  // namespace

Arguments parse_arguments(int argc, const char* const* argv) {
  Arguments args;
  CLI::App program("Runs open language models on your own hardware.", "puna");
  program.set_version_flag(
      "--version", fmt::format("puna {} (Unicode {})", PUNA_VERSION, utf8proc_unicode_version()));
  program.require_subcommand(1);
  add_commands(program, args);

  if (argc < 2) {
    throw UsageError("give a command, such as `puna run MODEL`; `puna --help` lists them");
  }
  const std::string first = argv[1];
  if (std::ranges::count(kLaterCommands, first) > 0) {
    fail("the {} command is not supported yet", first);
  }
  const auto is_first = [&](const CLI::App* command) { return command->get_name() == first; };
  const std::vector<CLI::App*> chosen = program.get_subcommands(is_first);
  if (!first.starts_with('-') && chosen.empty()) {
    throw UsageError(fmt::format("there is no command {}; `puna --help` lists them", quote(first)));
  }
  try {
    program.parse(chosen.empty() ? std::vector{first}
                                 : sort_words(*chosen[0], {argv + 2, argv + argc}));
  } catch (const CLI::CallForVersion& version) {
    print(fmt::format("{}\n", version.what()));
    return {};
  } catch (const CLI::CallForHelp&) {
    print(program.help());
    return {};
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see `puna {}--help`", error.what(),
                                 first.starts_with('-') ? "" : first + " "));
  }
  return args;
}

}  // namespace puna::cli
