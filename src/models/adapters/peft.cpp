#include "models/adapters/peft.h"

#include <array>
#include <cmath>
#include <sstream>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "models/adapters/factors.h"
#include "models/mapping/folder_mapping.h"
#include "text/tokenizer/patterns/pattern.h"
#include "weights/checkpoint/json_settings.h"
#include "weights/checkpoint/safetensors.h"

namespace puna {
namespace {

constexpr const char* kConfigName = "adapter_config.json";
// What PEFT puts into the name of a module that it has wrapped.
constexpr std::string_view kWrapped = ".base_layer";

constexpr std::pair<const char*, const char*> kUnsupported[] = {
    {"use_dora", "DoRA"},
    {"modules_to_save", "to replace whole modules"},
    {"alora_invocation_tokens", "activated LoRA"},
    {"invocation_string", "activated LoRA"},
    {"lora_bias", "a bias in the adapter"},
    {"trainable_token_indices", "to replace tokens' embeddings"},
    {"layer_replication", "to repeat layers"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "block-diagonal LoRA"},
    {"arrow_config", "Arrow routing"},
    {"kasa_config", "KaSA"},
    {"monteclora_config", "MonteCLoRA"},
};

void refuse_variants(const Metadata& settings, const OrderedJson& config) {
  if (const std::string& type = settings.string("peft_type"); type != "LORA") {
    fail("peft_type {} is not supported; only LORA is", quote(type));
  }
  for (const auto& [key, feature] : kUnsupported) {
    const OrderedJson value = config.value(key, OrderedJson());
    if (value.empty() || value == false) continue;
    fail("{} ({}) is not supported; merge the adapter with PEFT", feature, key);
  }
  if (const std::string bias = settings.find_string("bias").value_or("none"); bias != "none") {
    fail("trained biases (bias is {}) are not supported; merge the adapter with PEFT", quote(bias));
  }
  const OrderedJson start = config.value("init_lora_weights", OrderedJson());
  for (const char* method : {"pissa", "olora", "corda", "astra", "loftq", "lora_ga"}) {
    if (!start.is_string() || !start.get<std::string>().starts_with(method)) continue;
    fail(
        "init_lora_weights {} changes the model's own weights, which is not supported; have PEFT "
        "save it as a plain LoRA",
        quote(start.get<std::string>()));
  }
}

// A rank or alpha for each module: that of the first pattern that matches the end of its name.
class ByModule {
 public:
  ByModule(const OrderedJson& config, const char* key, double usual) : usual_(usual) {
    const OrderedJson patterns = config.value(key, OrderedJson());
    for (const auto& item : patterns.items()) {
      if (!patterns.is_object() || !to_double(item.value())) {
        fail("{} must give a number for each pattern", key);
      }
      const std::string whole = fmt::format(R"(\A(?:.*\.)?(?:{})\z)", item.key());
      patterns_.emplace_back(with_context(key, [&] { return Pattern::regex(whole); }),
                             *to_double(item.value()));
    }
  }

  double operator()(std::string_view module) const {
    std::vector<ByteRange> matches;
    for (const auto& [pattern, value] : patterns_) {
      pattern.find_all(module, matches);
      if (!matches.empty()) return value;
    }
    return usual_;
  }

 private:
  double usual_;
  std::vector<std::pair<Pattern, double>> patterns_;
};

class PeftReader {
 public:
  PeftReader(Adapter& adapter, const OrderedJson& config)
      : adapter_(adapter),
        settings_(adapter.files->metadata),
        ranks_(config, "rank_pattern", settings_.find_number("r").value_or(8)),
        alphas_(config, "alpha_pattern", settings_.find_number("lora_alpha").value_or(8)) {}

  void add(const Tensor& tensor) {
    constexpr std::array<std::array<std::string_view, 2>, 2> kEndings = {
        {{".lora_A.weight", ".lora_B.weight"}, {".lora_embedding_A", ".lora_embedding_B"}}};
    const std::string& name = tensor.name;
    for (const auto& endings : kEndings) {
      if (!name.ends_with(endings[0]) && !name.ends_with(endings[1])) continue;
      const std::string stem = name.substr(0, name.size() - endings[0].size());
      const Tensor& a = find(stem + std::string(endings[0]));
      const Tensor& b = find(stem + std::string(endings[1]));
      if (&tensor == &a) add_pair(stem, a, b, endings == kEndings[1]);
      return;
    }
    // Biases are not trained, so this one is the model's own.
    if (!name.ends_with(".base_layer.bias")) adapter_.copies.push_back(tensor);
  }

 private:
  const Tensor& find(const std::string& name) const {
    const auto found = adapter_.files->tensors.find(name);
    if (found == adapter_.files->tensors.end()) fail("tensor {} is missing", quote(name));
    return found->second;
  }

  void add_pair(std::string_view stem, const Tensor& a, const Tensor& b, bool is_lookup) {
    if (a.shape.size() != 2 || b.shape.size() != 2 || a.rows() != b.columns()) {
      fail("tensor {} has shape {} and its other half {}, which is not a change to a matrix",
           quote(a.name), format_shape(a.shape), format_shape(b.shape));
    }
    constexpr std::string_view kRoot = "base_model.model.";
    if (stem.starts_with(kRoot)) stem.remove_prefix(kRoot.size());
    const bool is_inner = stem.ends_with(kWrapped);
    if (is_inner) stem.remove_suffix(kWrapped.size());
    const std::string module(stem);
    const std::vector<std::string> stacks = stacks_of(module);
    if (!stacks.empty()) return add_stack(is_inner ? stacks.front() : stacks.back(), a, b);

    const std::string weight = module + ".weight";
    const std::string& key = is_target(weight) ? weight : module;
    if (a.rows() != ranks_(key)) {
      fail("tensor {} has rank {}, but {} gives it {}", quote(a.name), a.rows(), kConfigName,
           ranks_(key));
    }
    const Tensor down = checked_factor(a);
    const Tensor up = checked_factor(b);
    adapter_.deltas.push_back({weight, is_lookup ? down.transposed() : up,
                               is_lookup ? up.transposed() : down, factor_of(key), is_lookup});
  }

  bool is_target(const std::string& parameter) const {
    const auto found = settings_.entries().find("target_parameters");
    if (found == settings_.entries().end()) return false;
    const auto* targets = std::get_if<Metadata::Strings>(&found->second);
    return targets != nullptr && std::ranges::any_of(*targets, [&](const std::string& target) {
             return ("." + parameter).ends_with("." + target);
           });
  }

  // The stacked parameters of a module of experts that are adapted. PEFT wraps the module once for
  // each, in this order.
  std::vector<std::string> stacks_of(const std::string& module) const {
    std::vector<std::string> stacks;
    for (const char* name : {".gate_up_proj", ".down_proj"}) {
      if (is_target(module + name)) stacks.push_back(module + name);
    }
    return stacks;
  }

  // A's rows are (expert, rank), and B's columns (rank, expert).
  void add_stack(const std::string& name, const Tensor& a, const Tensor& b) {
    std::array<int, 3> version = {};
    std::istringstream digits(settings_.find_string("peft_version").value_or(""));
    for (int& part : version) (digits >> part).ignore();
    if (version < std::array{0, 19, 1}) {
      fail(
          "target_parameters is supported only from peft_version 0.19.1 on, since earlier versions "
          "lay it out in other ways; merge the adapter with PEFT");
    }
    const double given = ranks_(name);
    if (given < 1 || given != std::floor(given) || std::fmod(a.rows(), given) != 0) {
      fail("tensor {} has {} rows, which its rank of {} does not divide", quote(a.name), a.rows(),
           given);
    }
    const auto rank = int(given);
    const int experts = a.rows() / rank;
    const Tensor downs = checked_factor(a);
    const Tensor ups = checked_factor(b);
    const float factor = factor_of(name);
    for (int expert = 0; expert < experts; ++expert) {
      std::vector<int> columns(rank);
      for (int k = 0; k < rank; ++k) columns[k] = k * experts + expert;
      adapter_.deltas.push_back({name, pick_columns(ups, std::move(columns)),
                                 downs.slice_rows(expert * rank, rank), factor, false, expert,
                                 experts});
    }
  }

  float factor_of(const std::string& key) const {
    const bool is_rank_stabilised = settings_.find_flag("use_rslora").value_or(false);
    return float(alphas_(key) / (is_rank_stabilised ? std::sqrt(ranks_(key)) : ranks_(key)));
  }

  Adapter& adapter_;
  const Metadata& settings_;
  ByModule ranks_;
  ByModule alphas_;
};

}  // namespace

Checkpoint open_peft_folder(const Path& path) {
  std::error_code absent;
  const bool is_folder = is_directory(path, absent);
  Checkpoint folder{.path = is_folder ? path : path.parent_path(), .is_folder = true};
  const Path weights = is_folder ? path / "adapter_model.safetensors" : path;
  for (const Path& needed : {folder.path / kConfigName, weights}) {
    if (exists(needed, absent)) continue;
    fail("{} is missing; an adapter is a GGUF file, or a PEFT folder saved as safetensors",
         needed.string());
  }
  folder.metadata = read_json_settings(folder.path / kConfigName);
  const Bytes bytes = folder.map_file(weights);
  folder.tensors = with_context(weights.string(), [&] { return read_safetensors(bytes); });
  for (auto& [name, tensor] : folder.tensors) tensor.mapped = true;
  return folder;
}

void read_peft_deltas(Adapter& adapter) {
  // Read again, since the order of patterns counts.
  const std::string text = read_text(adapter.files->path / kConfigName);
  const OrderedJson config = parse_ordered_json(text, kConfigName);
  adapter.digest = digest_of(text);
  refuse_variants(adapter.files->metadata, config);
  PeftReader reader(adapter, config);
  for (const auto& [name, tensor] : adapter.files->tensors) {
    if (!contains_any(name, kTowerNames)) reader.add(tensor);
  }
}

}  // namespace puna
