#include "models/embedding_recipe.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "models/mapping/gguf_builder.h"
#include "weights/checkpoint/json_settings.h"

// A folder's recipe is in the files that sentence-transformers saves.
namespace puna {
namespace {

struct PoolingNames {
  std::string_view ours, theirs, flag;
};
// In the order of the enumeration, which is also that in which several flags take effect.
constexpr std::array<PoolingNames, 7> kPoolings = {{
    {"cls", "cls", "pooling_mode_cls_token"},
    {"max", "max", "pooling_mode_max_tokens"},
    {"mean", "mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "weightedmean", "pooling_mode_weightedmean_tokens"},
    {"last", "lasttoken", "pooling_mode_lasttoken"},
    {"rank", "rank", ""},
}};

// By GGUF's pooling_type, from 1 on.
constexpr std::array kByType = {Pooling::mean, Pooling::cls, Pooling::last, Pooling::rank};
// GGUF has no keys for the steps that llama.cpp leaves to its caller, so these are our own.
const std::string kStepsPrefix = "sentence_transformers.";

// Calls `read` with the file's settings, unless the file is absent and may be.
template <class Reader>
void read_settings(const Path& folder, const Path& name, bool required, const Reader& read) {
  if (!required && !is_present(folder / name)) return;
  const FolderMapping file{read_json_settings(folder / name)};
  with_context(name.string(), [&] { read(file); });
}

std::vector<Pooling> read_poolings(const Metadata& config) {
  std::vector<Pooling> all;
  if (config.has("pooling_mode")) {
    const bool is_list =
        std::holds_alternative<Metadata::Strings>(config.entries().at("pooling_mode"));
    for (const std::string& name : is_list ? config.strings("pooling_mode")
                                           : Metadata::Strings{config.string("pooling_mode")}) {
      if (all.emplace_back(pooling_named(name)) == Pooling::rank) {
        fail("rank is not a pooling_mode");
      }
    }
    return all;
  }
  for (const auto& entry : config.entries()) {
    const std::string& key = entry.first;
    if (!key.starts_with("pooling_mode_") || !config.find_flag(key).value_or(false)) continue;
    const auto* found = std::ranges::find(kPoolings, key, &PoolingNames::flag);
    if (found == kPoolings.end()) fail("{} is not supported; give --pooling", quote(key));
    all.push_back(Pooling(found - kPoolings.data()));
  }
  std::ranges::sort(all);
  return all.empty() ? std::vector{Pooling::mean} : all;
}

// By the last part of a class's name in torch.
std::optional<Function> activation_named(const std::string& name) {
  const std::string last = name.substr(name.rfind('.') + 1);
  if (last == "Identity") return std::nullopt;
  if (last == "Tanh" || last == "tanh") return Function::tanh;
  if (last == "GELU" || last == "gelu") return Function::gelu_erf;
  if (last == "SiLU" || last == "silu") return Function::silu;
  if (last == "ReLU") return Function::relu;
  if (last == "Sigmoid") return Function::sigmoid;
  fail("the activation {} is not supported", quote(name));
}

void require_pooled_input(const FolderMapping& file) {
  for (const char* key : {"module_input_name", "module_output_name"}) {
    file.require(key, {"sentence_embedding"});
  }
}

class RecipeReader {
 public:
  RecipeReader(Model& model, std::optional<Pooling> chosen)
      : model_(model),
        folder_(model.checkpoint().path),
        chosen_(chosen),
        both_ways_(model.recorder().plan().entries.at(Role::main).is_bidirectional) {}

  EmbeddingRecipe read() && {
    if (model_.is_folder()) {
      read_folder();
    } else {
      read_gguf();
    }
    if (model_.builder) write_gguf(*model_.builder);
    if (head_) model_.recorder().end_entry(Role::head, *head_);
    return std::move(recipe_);
  }

 private:
  // The embedding so far, as a value of the head. A pending normalisation is recorded here, since
  // only a final one is left to the host.
  Value embedding() {
    if (!head_) {
      const int width = model_.recorder().plan().result_width();
      head_ = model_.recorder().embedding_input(times(width, int(recipe_.poolings.size())));
    }
    if (std::exchange(recipe_.normalises, false)) head_ = norm(*head_, {Norm::Kind::l2, 0, 1e-24F});
    return *head_;
  }

  void add_linear(const Parameter& layer, std::optional<Function> activation = {}) {
    const Value x = embedding();
    // A GGUF may drop the outer dimension of a matrix with one row.
    const bool is_row = layer.exists() && layer.peek()->shape.size() == 1;
    const Value y = linear(x, layer.weights(is_row ? 1 : layer.rows(), x.width()));
    head_ = activation ? apply(*activation, y) : y;
  }

  // Sets the pooling and, for rank, records the classifier.
  void pool(Pooling usual, bool is_assumed) {
    recipe_.poolings = {chosen_.value_or(usual)};
    recipe_.pooling_is_assumed = is_assumed && !chosen_;
    if (!recipe_.ranks()) return;
    const Parameter hidden = model_["cls"];
    const Parameter output = model_[model_.is_folder() && !both_ways_ ? "score" : "cls.output"];
    if (!output.exists() && (model_.is_folder() || !hidden.exists())) {
      fail("this model has no classifier, so it cannot rank");
    }
    if (model_.is_folder() ? both_ways_ : hidden.exists()) {
      add_linear(hidden, activation_named(model_.text("classifier.activation", "tanh")));
    }
    if (output.exists()) add_linear(output);
  }

  void read_gguf() {
    ignore_heads(model_);
    const int layers = int(model_["cls"].exists()) + int(model_["cls.output"].exists());
    const int64_t type = model_.integer("pooling_type", layers > 0 ? 4 : both_ways_ ? 1 : 3);
    const bool is_known = type >= 1 && type <= 4;
    pool(kByType[is_known ? type - 1 : 0], !model_.has("pooling_type") && layers == 0);
    if (!chosen_ && !is_known) {
      recipe_.refusal =
          fmt::format("{} is {}, which is not mean, cls, last or rank; give --pooling",
                      model_.key_in_file("pooling_type"), type);
    } else if (!chosen_ && recipe_.ranks() && both_ways_ && layers == 1) {
      recipe_.refusal =
          "this GGUF lacks its classifier's pooler, which llama.cpp's converter drops, so its "
          "scores are not the model's; use the model's folder, or give --pooling rank to go on";
    }
    if (recipe_.ranks() && model_.has("classifier.pooling_type") &&
        model_.integer("classifier.pooling_type", 0) != 2) {
      fail("{} is not supported", model_.key_in_file("classifier.pooling_type"));
    }
    for (const char* name : {"dense_2", "dense_3"}) {
      if (model_[name].exists()) add_linear(model_[name]);
    }
    Metadata steps;
    for (const auto& [key, value] : model_.checkpoint().metadata.entries()) {
      if (key.starts_with(kStepsPrefix)) steps.set(key.substr(kStepsPrefix.size()), value);
    }
    // Unless the file says otherwise, as llama-embedding does.
    recipe_.normalises = !recipe_.ranks() && steps.find_flag("normalize").value_or(true);
    recipe_.pools_prompt = steps.find_flag("include_prompt").value_or(true);
    read_text_limits(steps);
    read_general(steps);
  }

  void write_gguf(GgufBuilder& builder) const {
    const auto* type = std::ranges::find(kByType, recipe_.poolings[0]);
    if (recipe_.poolings.size() > 1 || type == kByType.end()) {
      refuse_for_gguf("any pooling_mode but one of mean, cls and lasttoken");
    }
    if (!recipe_.dense_files.empty()) refuse_for_gguf("the Dense module in modules.json");
    if (head_ && !recipe_.ranks()) refuse_for_gguf("truncate_dim");
    if (!recipe_.pooling_is_assumed) builder.settings["pooling_type"] = type - kByType.begin() + 1;
    builder.rename("score.weight", "cls.output.weight");
    const auto keep = [&](const std::string& key, Metadata::Value value) {
      builder.own_keys[kStepsPrefix + key] = std::move(value);
    };
    if (!recipe_.normalises && !recipe_.ranks()) keep("normalize", false);
    if (!recipe_.pools_prompt) keep("include_prompt", false);
    if (recipe_.lowercases) keep("do_lower_case", true);
    if (recipe_.stated_length > 0) keep("max_seq_length", int64_t{recipe_.stated_length});
    for (const auto& [name, prompt] : recipe_.prompts) {
      keep("prompts." + name, prompt);
      if (!prompt.empty() && prompt == recipe_.usual_prompt) keep("default_prompt_name", name);
    }
  }

  void read_folder() {
    const Metadata& config = model_.checkpoint().metadata;
    const auto is_class = [&](std::string_view ending) {
      return config.has("architectures") && config.strings("architectures")[0].ends_with(ending);
    };
    const bool classifies = is_class("ForSequenceClassification");
    if (classifies) model_.ignore(both_ways_ ? "classifier." : "score.");
    const bool has_modules = is_present(folder_ / "modules.json");
    if (has_modules) read_modules();
    if (recipe_.poolings.empty()) {
      if (has_modules && !classifies && !chosen_) {
        fail("modules.json has no Pooling; give --pooling");
      }
      const bool is_causal = is_class("ForCausalLM") && !both_ways_;
      pool(classifies ? Pooling::rank : is_causal ? Pooling::last : Pooling::mean, !classifies);
    }
    if (!has_modules) return;
    read_settings(folder_, "sentence_bert_config.json", false,
                  [&](const FolderMapping& file) { read_transformer(file); });
    read_settings(folder_, "config_sentence_transformers.json", false,
                  [&](const FolderMapping& file) { read_general(file.config); });
  }

  void read_modules() {
    const Json modules = parse_json(read_text(folder_ / "modules.json"), "modules.json");
    if (!modules.is_array()) fail("modules.json should hold a list of modules");
    for (const Json& module : modules) {
      const auto text = [&](const char* key) {
        if (!module.contains(key) || !module[key].is_string()) {
          fail("each module in modules.json needs a {}", key);
        }
        return module[key].get<std::string>();
      };
      const std::string type = text("type");
      const Path path = Path(text("path")).lexically_normal();
      if (path.is_absolute() || (!path.empty() && *path.begin() == "..")) {
        fail("modules.json names {}, which is outside the folder", quote(path.string()));
      }
      const std::string name =
          type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
      const bool is_first = &module == &modules.front();
      const bool is_pooled = !recipe_.poolings.empty();
      if (name == "Dropout" ||
          (name == "Transformer" && is_first && (path.empty() || path == "."))) {
        continue;
      }
      recipe_.module_folders.push_back(folder_ / path);
      if (name == "Pooling" && !is_pooled) {
        read_settings(folder_, path / "config.json", true, [&](const FolderMapping& file) {
          pool(Pooling::mean, false);
          if (!chosen_) recipe_.poolings = read_poolings(file.config);
          recipe_.pools_prompt = file.config.find_flag("include_prompt").value_or(true);
        });
      } else if (name == "Dense" && is_pooled) {
        read_dense(path);
      } else if (name == "Normalize" && is_pooled) {
        if (!path.empty()) {
          read_settings(folder_, path / "config.json", false, require_pooled_input);
        }
        recipe_.normalises = true;
      } else {
        fail(
            "modules.json has {}, but only Transformer, Pooling, and then Dense or Normalize are "
            "supported",
            quote(name.empty() ? type : name));
      }
    }
  }

  void read_dense(const Path& path) {
    const Checkpoint& file = *recipe_.dense_files.emplace_back(
        std::make_shared<const Checkpoint>(open_checkpoint(folder_ / path)));
    with_context(path.string(), [&] {
      FolderMapping mapping{.config = file.metadata, .roots = {""}};
      require_pooled_input(mapping);
      mapping.bias_if("bias", true, {"linear"});
      size_t tensors = 1 + mapping.biased.size();
      Model dense(file, "Dense", mapping, Purpose::embedding);
      const Value x = embedding();
      add_linear(
          dense["linear"],
          activation_named(file.metadata.find_string("activation_function").value_or("Tanh")));
      if (file.metadata.find_flag("use_residual").value_or(false)) {
        const int width = head_->width();
        if (width != x.width()) ++tensors;
        *head_ +=
            width == x.width() ? x : Value(linear(x, dense["residual"].weights(width, x.width())));
      }
      if (file.tensors.size() != tensors) {
        fail("it holds {} tensors, but its settings call for {}", file.tensors.size(), tensors);
      }
    });
  }

  void read_transformer(const FolderMapping& file) {
    using namespace std::string_literals;
    const std::map<std::string, std::vector<Metadata::Value>> allowed = {
        {"transformer_task", {"feature-extraction"s, "sequence-classification"s}},
        {"module_output_name", {"token_embeddings"s, "scores"s}},
        {"modality_config.text.method", {"forward"s}},
        {"modality_config.text.method_output_name", {"last_hidden_state"s, "logits"s}}};
    for (const auto& entry : file.config.entries()) {
      const std::string& key = entry.first;
      if (allowed.contains(key)) {
        file.require(key, allowed.at(key));
      } else if (file.config.has(key) && key != "do_lower_case" && key != "max_seq_length" &&
                 key != "unpad_inputs" && !key.ends_with("trust_remote_code")) {
        fail("setting {} is not supported", quote(key));
      }
    }
    read_text_limits(file.config);
  }

  void read_text_limits(const Metadata& config) {
    recipe_.lowercases = config.find_flag("do_lower_case").value_or(false);
    recipe_.stated_length =
        int(std::clamp<int64_t>(config.find_integer("max_seq_length").value_or(0), 0, 1 << 17));
  }

  void read_general(const Metadata& config) {
    constexpr std::string_view kPrefix = "prompts.";
    for (const auto& entry : config.entries()) {
      if (entry.first.starts_with(kPrefix)) {
        recipe_.prompts[entry.first.substr(kPrefix.size())] =
            config.find_string(entry.first).value_or("");
      }
    }
    if (const auto name = config.find_string("default_prompt_name")) {
      if (!recipe_.prompts.contains(*name)) {
        fail("default_prompt_name {} is not among the prompts", quote(*name));
      }
      recipe_.usual_prompt = recipe_.prompts.at(*name);
    }
    if (const auto kept = config.find_integer("truncate_dim")) {
      if (*kept < 1) fail("truncate_dim is {}, but must be at least 1", *kept);
      const Value x = embedding();
      head_ = x.columns(0, int(std::min<int64_t>(*kept, x.width())));
    }
  }

  Model& model_;
  const Path& folder_;
  std::optional<Pooling> chosen_;
  bool both_ways_;
  EmbeddingRecipe recipe_;
  std::optional<Value> head_;
};

}  // namespace

std::string_view pooling_name(Pooling pooling) { return kPoolings[size_t(pooling)].ours; }

Pooling pooling_named(std::string_view name) {
  for (size_t i = 0; i < kPoolings.size(); ++i) {
    if (name == kPoolings[i].ours || name == kPoolings[i].theirs) return Pooling(i);
  }
  fail("pooling {} is not one of mean, cls, last, max, weightedmean, mean_sqrt_len_tokens and rank",
       quote(name));
}

EmbeddingRecipe record_recipe(Model& model, std::optional<Pooling> chosen) {
  return RecipeReader(model, chosen).read();
}

void ignore_heads(Model& model) {
  for (const char* name : {"cls", "cls.output", "dense_2", "dense_3"}) {
    if (model.is_folder() || !model[name].exists()) continue;
    for (const char* suffix : {".weight", ".bias"}) model.ignore(std::string(name) + suffix);
  }
}

}  // namespace puna
