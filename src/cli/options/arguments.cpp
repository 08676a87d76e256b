#include "cli/options/arguments.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/options/command_options.h"
#include "cli/options/completion.h"
#include "cli/options/values.h"
#include "cli/terminal/terminal.h"
#include "serving/apis/hints.h"

namespace puna::cli {
namespace {

// llama.cpp's spellings with one dash, which the parser would take for runs of letters.
const std::map<std::string_view, std::string_view> kOneDashNames = {
    {"-ctk", "--cache-type-k"},    {"-ctv", "--cache-type-v"}, {"-ngl", "--n-gpu-layers"},
    {"-dev", "--device"},          {"-sys", "--system"},       {"-np", "--parallel"},
    {"-jf", "--json-schema-file"}, {"-rea", "--reasoning"},    {"-md", "--draft"},
    {"-ts", "--tensor-split"},     {"-cmoe", "--cpu-moe"},     {"-ncmoe", "--n-cpu-moe"},
};

void add_constraints(Command& command, Arguments& args) {
  using Kind = Constraint::Kind;
  const auto add = [&](const char* names, const char* type, const char* help, Kind kind) {
    const auto take = [&args, kind, type](const std::string& name, const std::string& value) {
      if (args.constraint && (kind != Kind::choices || args.constraint->kind != kind)) {
        throw UsageError(name + ": give only one of a grammar, a schema, a regex and choices");
      }
      args.constraint = {kind, value};
      if (kind == Kind::choices) args.choices.push_back(value);
      if (type != std::string_view("FILE")) return;
      if (value.empty()) throw UsageError(name + " was given an empty name");
      args.constraint_file = value;
    };
    command.option(names, type, help, take)->group("Constraints");
  };
  add("--grammar", "GBNF", "The reply must match this grammar", Kind::grammar);
  add("--grammar-file", "FILE", "The same, from a file", Kind::grammar);
  add("--json-schema,-j", "JSON", "The reply must be JSON that this schema admits", Kind::schema);
  add("--json-schema-file", "FILE", "The same, from a file", Kind::schema);
  add("--regex", "PATTERN", "The whole reply must match this", Kind::regex);
  add("--choice", "TEXT", "The reply must be one of these; give it for each", Kind::choices);
  command
      .option("--grammar-trigger", "TEXT", "The reply is free until this text; may be repeated",
              [&args](const std::string& /*name*/, const std::string& value) {
                args.triggers.push_back(value);
              })
      ->group("Constraints");
}

void add_cache_options(Command& command, Arguments& args) {
  command
      .text("--cache-dir", "FILE",
            "Keep computed prefixes, and what drafts have learned, in this folder",
            args.cache_folder)
      ->type_name("FOLDER");
  command.size("--cache-size", "Most that the folder holds (default: 10G)", args.cache_size);
}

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
  for (CLI::Option* option : command.generation_options()) option->excludes(raw, suffix);
  command.option("--stop,-r,--reverse-prompt", "TEXT",
                 "End the reply before this text; may be repeated",
                 [&args](const std::string& name, const std::string& value) {
                   if (value.empty()) throw UsageError(name + " takes a text that is not empty");
                   args.stops.push_back(value);
                 });
  command.app().add_flag("--ignore-eos", args.ignore_eos,
                         "Never sample a token that ends the reply");

  add_cache_options(command, args);
  command.split();
  add_constraints(command, args);
  command.app().footer(
      "Samplers that are not given take the model's own defaults, which `puna inspect` shows.");
}

void add_engine_options(Command& command, Arguments& args) {
  command.number("--parallel", "Most requests that a model runs at once (default: 16)", args.slots,
                 1, 4096);
  command.number("--kv-tokens", "Tokens in the pool that they share (default: by the memory)",
                 args.kv_tokens, 1, INT32_MAX);
  add_cache_options(command, args);
  command.app().add_flag("--embedding,--embeddings,--rerank,--reranking", args.embeds,
                         "Serve every model for embedding or ranking, whatever its files say");
  command.text("--pooling", "NAME", "The same, with this pooling", args.pooling);
  command.app().add_flag("--lora-init-without-apply", args.adapters_start_off,
                         "Start every adapter at a scale of 0, for requests to choose from");
  command.app().add_flag("--strict", args.is_strict,
                         "Refuse what a request would get a warning for, such as an unknown field");
  command.generation_options();
  command.split();
}

void add_serve(Command command, Arguments& args) {
  command.app()
      .add_option("MODEL,-m,--model", args.names,
                  "GGUF files, Hugging Face folders, or names on the hub")
      ->required();
  command.words("-a,--alias", "NAME", "What clients call the models, in order", args.aliases);
  command.text("--host", "NAME", "The address to listen on (default: 127.0.0.1)", args.http.host);
  command.number("--port", "0 takes any free one (default: 8080)", args.http.port, 0, 65535);
  command.words("--api-key", "KEY", "Require this key, or any of several; also PUNA_API_KEY",
                args.gate.keys);
  command.text("--api-key-file", "FILE", "The same, with a key on each line", args.key_file);
  command.app().add_flag("--no-api-key", args.needs_no_key,
                         "Listen beyond this machine with no key");
  command.words("--allow-host", "NAME", "A name that clients may reach the server by",
                args.gate.hosts);
  command.words("--allow-origin", "URL", "A site whose pages may call the server; * is any text",
                args.gate.origins);
  command.size("--max-body", "Largest request (default: 16MiB)", args.http.max_body_bytes);
  command.size("--request-memory",
               "Most memory for bodies, prompts and responses (default: a quarter of --memory, and "
               "at least 256MiB)",
               args.http.request_memory);
  command.number("--max-queue", "Most requests that wait (default: 1024)", args.max_queue, 0,
                 1 << 20);
  command.number("--idle-timeout", "Seconds that a client may stall (default: 60)",
                 args.http.idle_seconds, 1, 1 << 24);
  command.number("--drain-timeout", "Seconds that requests get after SIGTERM (default: 60)",
                 args.http.drain_seconds, 0, 1 << 24);
  // llama-server's switches for what is always on.
  command.app().add_flag("--jinja,--metrics,--cont-batching")->group("");
  add_engine_options(command, args);
}

void add_batch(Command command, Arguments& args) {
  command.model();
  command.text("-f,--file", "FILE", "The requests, one JSON object on each line", args.file)
      ->required();
  command
      .text("-o,--output", "FILE", "The results; if it has some, the rest are added", args.output)
      ->required();
  add_engine_options(command, args);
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
  command.split();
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
  command.list("-t,--threads", "Threads (default: one for each fast physical core)",
               args.thread_counts, 1, kMaxThreads);
  command.list("-b,--batch-size", "Most tokens in a step (default: 512)", args.batch_sizes, 1,
               kMaxBatch);
  command.app().add_flag("--scaling", args.scaling,
                         "Report barriers, the serial share and the most speed-up on -t cores");
  command.app().add_flag("--json", args.json, "Print JSON");
  command.placement_options();
  command.split();
}

void add_quantize(Command command, Arguments& args) {
  command.model();
  command.text("OUT", "FILE", "The GGUF file to write", args.output)->required();
  auto* type =
      command.text("--type", "NAME", "One of llama.cpp's, such as Q4_K_M, IQ2_M or F16", args.type);
  command.size("--size", "Choose each tensor's type to fill this, such as 900M", args.size)
      ->excludes(type);
  command.option("--tensor-type", "PART=TYPE",
                 "For tensors with PART in their names; may be repeated",
                 [&args](const std::string& name, const std::string& value) {
                   const size_t equals = value.rfind('=');
                   if (equals == std::string::npos)
                     throw UsageError(name + " takes PART=TYPE, such as attn_v=q8_0");
                   args.overrides.emplace_back(value.substr(0, equals), value.substr(equals + 1));
                 });
  auto* fast = command.app().add_flag("--fast", args.fast, "Do not calibrate");
  auto* matrix = command.text("--imatrix", "FILE",
                              "Weigh errors by this matrix, and do not calibrate", args.imatrix);
  command
      .text("--calibrate", "FILE", "Calibrate on this text (default: one that the model writes)",
            args.file)
      ->excludes(fast, matrix);
  command.number("--chunks", "Of 512 tokens, to calibrate on (default: 24)", args.chunks, 1, 4096)
      ->excludes(fast, matrix);
  command.size("--split-max-size", "Write shards of up to this size", args.shard_size);
  command.app().add_flag("--dry-run", args.dry_run,
                         "Show every tensor's type and the size, and write nothing");
  command.threads();
  command.size("--memory", "Most memory to use, such as 8G (default: what is available)",
               args.memory);
  command.tokenizer_family();
  command.adapters("Merge a LoRA adapter before rounding; may be repeated", args.merged_adapters);
}

void add_text_options(Command& command, Arguments& args) {
  command.model();
  command.text("-f,--file", "FILE", "The text", args.file)->required();
  command.number("--chunks", "Most chunks to read (default: -1, all)", args.chunks, -1, INT32_MAX);
  command.tokenizer_family();
  command.compute_options();
  command.app().footer("A chunk has -c tokens, and by default 512.");
}

void add_imatrix(Command command, Arguments& args) {
  add_text_options(command, args);
  command.text("-o,--output", "FILE", "The GGUF file to write", args.output)->required();
}

void add_perplexity(Command command, Arguments& args) {
  add_text_options(command, args);
  command.text("--base", "NAME", "A model to compare the distributions with", args.base)
      ->type_name("MODEL");
  command.app().add_flag("--json", args.json, "Print JSON");
}

void add_commands(CLI::App& program, Arguments& args) {
  const auto command = [&](const char* name, const char* help, void (*function)(const Arguments&)) {
    return Command(program, args, name, help, function);
  };
  add_run(command("run", "Chat in the terminal, or answer one prompt", run), args);
  add_serve(command("serve", "Serve models over HTTP, with a chat page", serve), args);
  add_batch(command("batch", "Answer a file of requests", batch), args);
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
  add_quantize(command("quantize", "Write a model with smaller weights", quantize), args);
  add_imatrix(command("imatrix", "Write an importance matrix", imatrix), args);
  add_perplexity(command("perplexity", "Measure how well a model predicts a text", perplexity),
                 args);
  Command self_test =
      command("selftest", "Check every kernel on this hardware against the reference", selftest);
  self_test.threads();
  self_test.device();
}

// Whether a word is a letter with its number attached, as in -t4 or -n-1.
bool has_attached_number(const CLI::App& command, const std::string& word) {
  const CLI::Option* option = command.get_option_no_throw(word.substr(0, 2));
  const size_t digit = word.find_first_not_of('-', 2);
  return option != nullptr && option->get_items_expected_min() > 0 && digit <= 3 &&
         std::isdigit(uint8_t(word[digit])) != 0;
}

// The message leaves out the option's value, which may be a key.
[[noreturn]] void refuse_option(const CLI::App& command, const std::string& name) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options())
    std::ranges::copy(option->get_lnames(), std::back_inserter(known));
  const std::string_view nearest = serving::nearest_name(trim_start(name, "-"), known);
  const CLI::Option* letter = command.get_option_no_throw(name.substr(0, 2));
  const std::string path = "puna " + command.get_name();
  std::string remedy = fmt::format("see `{} --help`", path);
  if (name.starts_with("-hf") || name.starts_with("--hf")) {
    remedy = "give the hub's owner/repo[:TYPE] as the MODEL";
  } else if (!nearest.empty()) {
    remedy = fmt::format("did you mean --{}?", nearest);
  } else if (letter != nullptr && letter->get_items_expected_min() > 0) {
    remedy = fmt::format("put a space between {} and its value, or {}", name.substr(0, 2), remedy);
  }
  throw UsageError(fmt::format("`{}` has no option {}; {}", path, quote(name), remedy));
}

// Puts the options first and the other words after "--", so that CLI11 takes no prompt for syntax.
// The result is reversed, as CLI11 wants it.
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
    const auto known = kOneDashNames.find(name);
    if (known != kOneDashNames.end()) name = known->second;
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option == nullptr && !has_attached_number(command, word))
      refuse_option(command, word.substr(0, equals));
    if (option == nullptr || option->get_items_expected_min() == 0) {
      options.push_back(name + word.substr(std::min(equals, word.size())));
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

std::string completions(const CLI::App& program, std::span<const char* const> words) {
  std::vector<std::string> before(words.begin(), words.end() - 1);
  for (std::string& word : before) {
    if (const auto known = kOneDashNames.find(word); known != kOneDashNames.end()) {
      word = known->second;
    }
  }
  return complete(program, before, words.back());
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
  if (first == "__complete" && argc > 2) {
    print(completions(program, {argv + 2, argv + argc}));
    return {};
  }
  const auto is_first = [&](const CLI::App* command) { return command->get_name() == first; };
  const std::vector<CLI::App*> chosen = program.get_subcommands(is_first);
  if (!first.starts_with('-') && chosen.empty()) {
    throw UsageError(fmt::format("there is no command {}; `puna --help` lists them", quote(first)));
  }
  if (chosen.empty() && program.get_option_no_throw(first) == nullptr) {
    throw UsageError(fmt::format("give a command before {}; `puna --help` lists them",
                                 quote(first.substr(0, first.find('=')))));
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
  // These mistakes are reported before any model is downloaded.
  if (args.devices.needs_gpu()) chosen_gpus(args.devices);
  return args;
}

}  // namespace puna::cli
