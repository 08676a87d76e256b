#pragma once

// A heavy header, for arguments.cpp alone.
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/options/arguments.h"
#include "cli/options/values.h"

namespace puna::cli {

inline constexpr int kMaxThreads = 4096;
inline constexpr int kMaxTokens = 1 << 28;
inline constexpr int kMaxBatch = 1 << 20;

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
  CLI::Option* option(const std::string& names, const char* type, const std::string& help,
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

  CLI::Option* size(const std::string& names, const char* help, uint64_t& target) {
    return option(names, "SIZE", help,
                  [&target](const std::string& name, const std::string& value) {
                    target = parse_size(name, value);
                  });
  }

  // A list of texts, from repeating the option or from commas.
  void words(const std::string& names, const char* type, const char* help,
             std::vector<std::string>& target) {
    option(names, type, help, [&target](const std::string& name, const std::string& value) {
      for (const std::string& word : CLI::detail::split(value, ',')) {
        if (word.empty()) throw UsageError(name + " was given an empty value");
        target.push_back(word);
      }
    });
  }

  // A list of numbers, from repeating the option or from commas.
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

  // An option whose reader throws an Error, which becomes a UsageError.
  CLI::Option* checked(const std::string& names, const char* type, const std::string& help,
                       const std::function<void(const std::string&)>& read) {
    return option(names, type, help, [read](const std::string& name, const std::string& value) {
      try {
        read(value);
      } catch (const Error& error) {
        throw UsageError(name + ": " + error.what());
      }
    });
  }

  void model() {
    text("MODEL", "", "A GGUF file, a Hugging Face folder, or owner/repo[:TYPE] on the hub",
         args_.model)
        ->required();
  }
  void device() {
    checked("--device", "NAME,...",
            "cpu, " + gpu_name_examples("or such as") + " (default: auto, GPUs if there are any)",
            [&devices = args_.devices](const std::string& value) { devices.read_names(value); });
  }
  void gpu_options() {
    DeviceChoice& devices = args_.devices;
    option("--n-gpu-layers,--gpu-layers", "N|all|auto",
           "How many of the last layers go to GPUs, also -ngl (default: auto, as many as fit)",
           [&](const std::string& name, const std::string& value) {
             devices.layers = value == "all"    ? DeviceChoice::kAllLayers
                              : value == "auto" ? -1
                                                : parse_number(name, value, -1, INT32_MAX);
             if (devices.layers == -1) devices.layers.reset();
           });
    checked("--tensor-split", "N,...", "Each GPU's share of them (default: by its free memory)",
            [&](const std::string& value) { devices.read_shares(value); });
    app_.add_flag_callback(
        "--cpu-moe", [&] { devices.cpu_expert_layers = DeviceChoice::kAllLayers; },
        "Keep all experts on the CPU");
    number("--n-cpu-moe", "Keep those of the first N layers there", devices.cpu_expert_layers, 0,
           INT32_MAX);
    size("--gpu-memory", "Most memory to use on all GPUs together (default: what is free)",
         devices.memory);
  }
  void threads() {
    number("-t,--threads", "Threads (default: one for each fast physical core)", args_.threads, -1,
           kMaxThreads);
  }
  void split() {
    list("--split", "Under mpirun, each rank's share of the layers (default: by their memory)",
         args_.split, 0, 1 << 20);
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

  void adapters(const char* help, std::vector<AdapterFile>& target) {
    const auto take = [&target](const std::string& name, const std::string& value) {
      std::ranges::copy(parse_adapters(name, value, name == "--lora-scaled"),
                        std::back_inserter(target));
    };
    // Adapters are taken as they come, since their order gives the adapters their ids.
    option("--lora", "FILE[:SCALE]", help, take)->trigger_on_parse();
    option("--lora-scaled", "", "", take)->trigger_on_parse()->group("");
  }

  void placement_options() {
    number("-c,--ctx-size", "Most tokens in a sequence (default: the model's own)",
           args_.context_size, 0, kMaxTokens);
    size("--memory", "Most memory to use, such as 8G (default: what is available)", args_.memory);
    device();
    gpu_options();
    cache_format("--cache-type-k", "Type of cached keys, also -ctk (default: f16)",
                 args_.key_format);
    cache_format("--cache-type-v", "Type of cached values, also -ctv (default: f16)",
                 args_.value_format);

    adapters("Apply a LoRA adapter, a GGUF file or a PEFT folder; may be repeated", args_.adapters);
  }

  void compute_options() {
    threads();
    number("-b,--batch-size", "Most tokens in a step (default: 512; less for a small model)",
           args_.batch_size, 1, kMaxBatch);
    placement_options();
  }

  void sampler_options() {
    Arguments& args = args_;
    for (const SamplerField& field : sampler_fields()) {
      const auto take = [&](const std::string& name, const std::string& value) {
        args.sampler_values.emplace_back(
            &field, field.is_whole()
                        ? parse_number(name, value, int(field.lowest), int(field.highest))
                        : parse_number(name, value, field.lowest, field.highest));
      };
      option(field.options, "N", field.help, take)->group("Sampling");
    }
    checked("--samplers", "NAME;...", "The samplers to use, in order",
            [&](const std::string& value) { args.sampler_order = sampler_order(value); })
        ->group("Sampling");
    option("--dry-sequence-breaker", "TEXT", "Where DRY stops looking; may be repeated, or `none`",
           [&](const std::string& /*name*/, const std::string& value) {
             if (!args.dry_breakers) args.dry_breakers.emplace();
             if (value != "none") args.dry_breakers->push_back(value);
           })
        ->group("Sampling");
    option("-l,--logit-bias", "ID+N", "Add to a token's logit, as in 15043+1 or 15043-inf",
           [&](const std::string& name, const std::string& value) {
             args.biases.push_back(parse_bias(name, value));
           })
        ->group("Sampling");
    option("-s,--seed", "N", "The same seed gives the same reply (default: -1, a random one)",
           [&](const std::string& name, const std::string& value) {
             args.seed.reset();
             if (value != "-1") args.seed = parse_number<uint64_t>(name, value, 0, UINT64_MAX);
           })
        ->group("Sampling");
  }

  // Returns the two options that choose a template.
  std::array<CLI::Option*, 2> generation_options() {
    auto* named = text("--chat-template", "NAME",
                       "Use a built-in template, such as chatml or llama3", args_.template_name);
    auto* file = text("--chat-template-file", "FILE", "Use this Jinja template, not the model's",
                      args_.template_file)
                     ->excludes(named);
    number("-n,--n-predict,--predict", "Most tokens in a reply; -1 for no limit", args_.max_tokens,
           -1, kMaxTokens);
    option(
        "--reasoning", "on|off|auto",
        "Whether a model that can reason does (default: auto, as its template has it)",
        [&args = args_](const std::string& name, const std::string& value) {
          if (value != "on" && value != "off" && value != "auto") {
            throw UsageError(fmt::format("{} takes on, off or auto, not {}", name, quote(value)));
          }
          args.reasons = value == "auto" ? std::nullopt : std::optional(value == "on");
        });
    number("--reasoning-budget", "Most tokens of reasoning; -1 for no limit",
           args_.reasoning_budget, -1, kMaxTokens);
    app_.add_flag("--special", args_.special, "Show control tokens in the reply");
    sampler_options();
    tokenizer_family();
    compute_options();
    text("--draft,--model-draft,--spec-draft-model", "auto|ngram|mtp|MODEL|none",
         "What drafts tokens for speculative decoding (default: auto)", args_.draft);
    number("--spec-draft-n-max", "Most tokens in a draft (default: 32)", args_.draft_most, 0, 63);
    number("--spec-draft-n-min", "Verify this many draft tokens at any cost (default: 0)",
           args_.draft_least, 0, 63);
    return {named, file};
  }

 private:
  CLI::App& app_;
  Arguments& args_;
};

}  // namespace puna::cli
