#include "models/convert/convert.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "models/architecture.h"
#include "models/convert/lazy_tensors.h"
#include "models/convert/llama_cpp_reads.h"
#include "models/convert/plan_summary.h"
#include "models/convert/text_keys.h"

namespace puna {
namespace {

// Keys that llama.cpp ignores but published models need. They are written for Puna to follow.
bool is_kept_for_puna(std::string_view key) {
  return std::ranges::any_of(std::array{"attention.sliding_window", "attention.first_sliding_layer",
                                        "rope.scaling.yarn_truncate", "rope.stretches_when_long",
                                        "expert_group_by_best", "expert_bias."},
                             [&](const char* start) { return key.starts_with(start); });
}

// llama.cpp's converter keeps these matrices in F32.
bool stays_f32(std::string_view name) {
  return contains_any(name, {"ffn_gate_inp", "position_embd", "token_types", "cls."});
}

bool is_copy(const Tensor& a, const Tensor& b) {
  return a.format == b.format && std::ranges::equal(a.bytes, b.bytes);
}

class Converter {
 public:
  Converter(const Checkpoint& folder, const ConversionNote& note)
      : folder_(folder), note_(note), original_(record_for_gguf(folder, builder_)) {}

  Checkpoint convert() && {
    with_context(folder_.path.string(), [&] {
      complete_tensors();
      complete_settings();
      complete_experts();
      write_keys();
      write_tensors();
      check();
    });
    const int vocabulary = gguf_.tensors.at("token_embd.weight").rows();
    add_text_keys(gguf_.metadata, folder_.path, vocabulary, original_.recipe.ranks(), note_);
    say_what_differs();
    return std::move(gguf_);
  }

 private:
  const Tensor* find(const std::string& name) const {
    const auto found = builder_.tensors.find(name);
    return found == builder_.tensors.end() ? nullptr : &found->second;
  }
  const Tensor* find(int layer, std::string_view name) const {
    return find(fmt::format("blk.{}.{}.weight", layer, name));
  }
  std::string whole(std::string_view key) const {
    return fmt::format("{}.{}", builder_.architecture, key);
  }
  std::string spelling(const std::string& key) const {
    return builder_.spellings.contains(key) ? builder_.spellings.at(key) : key;
  }

  void complete_tensors() {
    for (auto& [name, parts] : builder_.stacks) builder_.tensors[name] = stacked(std::move(parts));
    if (!find("token_embd.weight")) builder_.rename("output.weight", "token_embd.weight");
    const Tensor* output = find("output.weight");
    if (output && is_copy(*output, *find("token_embd.weight"))) {
      builder_.tensors.erase("output.weight");
    }
  }

  // llama.cpp wants keys for sizes that a folder may leave to its tensors.
  void complete_settings() {
    Metadata::Entries& settings = builder_.settings;
    settings["vocab_size"] = int64_t{find("token_embd.weight")->rows()};
    settings.erase("nextn_predict_layers");
    if (builder_.mtp_layers > 0) {
      settings["nextn_predict_layers"] = int64_t{builder_.mtp_layers};
      settings["block_count"] = int64_t{original_.layers + builder_.mtp_layers};
    }
    for (auto& [key, value] : settings) {
      const auto* list = std::get_if<Metadata::Integers>(&value);
      const bool is_size = key == "feed_forward_length" || key == "attention.head_count_kv";
      if (is_size && list && std::ranges::count(*list, list->at(0)) == std::ssize(*list)) {
        value = int64_t{list->at(0)};
      }
    }
    if (const Tensor* down = find(0, "ffn_down")) {
      Metadata::Value& width = settings["feed_forward_length"];
      if (!std::holds_alternative<Metadata::Integers>(width)) width = int64_t{down->columns()};
    }
    if (settings.contains("attention.key_length")) {
      settings.emplace("attention.value_length", settings.at("attention.key_length"));
    }
    if (const Tensor* table = find("position_embd.weight")) {
      settings["context_length"] = int64_t{table->rows()};
    }
    if (const Tensor* table = find("token_types.weight")) {
      gguf_.metadata.set("tokenizer.ggml.token_type_count", int64_t{table->rows()});
    }
    if (const Tensor* classifier = find("cls.output.weight")) {
      Metadata::Strings labels(classifier->rows());
      for (size_t i = 0; i < labels.size(); ++i) {
        labels[i] = folder_.metadata.find_string(fmt::format("id2label.{}", i))
                        .value_or(fmt::format("LABEL_{}", i));
      }
      settings["classifier.output_labels"] = labels;
    }
    // Without RoPE, nothing has put its settings in GGUF's terms.
    if (!settings.contains("rope.dimension_count")) settings.erase("rope.scaling.type");
  }

  void complete_experts() {
    Metadata::Entries& settings = builder_.settings;
    std::vector<bool> routes(original_.layers);
    for (int i = 0; i < original_.layers; ++i) routes[i] = find(i, "ffn_gate_inp") != nullptr;
    const int64_t dense = std::ranges::find(routes, true) - routes.begin();
    if (dense == original_.layers) {
      std::erase_if(settings, [](const auto& entry) { return entry.first.starts_with("expert_"); });
      return;
    }
    const bool may_share = builder_.spellings.contains("expert_shared_count");
    if (may_share && !find(int(dense), "ffn_down_shexp")) {
      refuse_for_gguf("an n_shared_experts of 0");
    }
    settings["leading_dense_block_count"] = dense;
    const bool has_key = for_llama_cpp(builder_.architecture, "leading_dense_block_count", {}) &&
                         std::ranges::is_sorted(routes);
    if (std::ranges::count(routes, false) > 0 && !has_key &&
        !settings.contains("moe_every_n_layers")) {
      refuse_for_gguf("this model's dense layers among those with experts");
    }
  }

  void write_keys() {
    gguf_.metadata.set("general.architecture", builder_.architecture);
    gguf_.metadata.set("general.type", std::string("model"));
    // For when a model that predicts tokens is asked to embed.
    if (original_.purpose == Purpose::generation) {
      gguf_.metadata.set("sentence_transformers.normalize", false);
    }
    for (const auto& [key, value] : builder_.own_keys) gguf_.metadata.set(key, value);
    for (const auto& [key, value] : builder_.settings) {
      if (const auto typed = for_llama_cpp(builder_.architecture, key, value)) {
        gguf_.metadata.set(whole(key), *typed);
      } else {
        left_out_[key] = in_single_precision(value);
      }
    }
  }

  void write_tensors() {
    const Model settings(gguf_, builder_.architecture, {}, original_.purpose);
    const Layout layout = architecture_named(builder_.architecture).conversion.layout;
    for (const auto& [name, tensor] : builder_.tensors) {
      if (!llama_cpp_loads(builder_.architecture, name)) {
        refuse_for_gguf(fmt::format("tensor {} in a {} model", quote(name), builder_.architecture));
      }
      const size_t first = name.starts_with("blk.") ? name.find('.', 4) + 1 : 0;
      const size_t end = name.rfind('.') < first ? name.size() : name.rfind('.');
      const auto rows = int(tensor.shape[tensor.shape.size() == 3 ? 1 : 0]);
      for (const TensorPart& part : layout(settings, name.substr(first, end - first), rows)) {
        Tensor made = part_of(stays_f32(name) ? widened(tensor) : tensor, part);
        made.name = name.substr(0, first) + part.name + name.substr(end);
        gguf_.tensors[made.name] = made;
      }
    }
  }

  // Records the GGUF so far, with `more` settings added, and summarises its plan.
  PlanSummary summary_with(const Metadata::Entries& more) const {
    Checkpoint trial{.path = "as a GGUF", .metadata = gguf_.metadata, .tensors = gguf_.tensors};
    for (const auto& [key, value] : more) trial.metadata.set(whole(key), value);
    return PlanSummary(record_model(trial, usual_purpose(trial), {},
                                    {.wants_draft_entry = builder_.mtp_layers > 0}));
  }

  // Those of `settings` without which the model would differ, as the folder spells them.
  std::string needed_among(const Metadata::Entries& settings) const {
    const PlanSummary with_all = summary_with(settings);
    std::string names;
    for (const auto& [key, value] : settings) {
      Metadata::Entries others = settings;
      others.erase(key);
      if (summary_with(others).difference_from(with_all)) {
        names.append(names.empty() ? "" : ", ").append(spelling(key));
      }
    }
    return names;
  }

  // Checks that the GGUF computes what the folder does. Puna reads many settings for which
  // llama.cpp has no key, so recording with and without them shows which ones matter.
  void check() {
    const PlanSummary wanted(original_);
    if (!wanted.difference_from(summary_with({}))) return;
    Metadata::Entries kept = left_out_;
    std::erase_if(kept, [](const auto& entry) { return !is_kept_for_puna(entry.first); });
    const std::string only_for_puna = needed_among(kept);
    for (const auto& [key, value] : kept) {
      gguf_.metadata.set(whole(key), value);
      left_out_.erase(key);
    }
    if (const auto step = wanted.difference_from(summary_with({}))) {
      const std::string names = needed_among(left_out_);
      refuse_for_gguf("this model's " + (names.empty() ? *step : names));
    }
    builder_.notes.push_back(
        fmt::format("Puna follows {} in this file, and llama.cpp does not.", only_for_puna));
  }

  void say_what_differs() const {
    for (const std::string& text : builder_.notes) note_(text);
    if (original_.recipe.ranks() && builder_.architecture != "bert") {
      note_("llama.cpp may take a softmax of this classifier's scores, and Puna does not.");
    } else if (original_.recipe.ranks() && find("token_types.weight") &&
               find("token_types.weight")->rows() > 1) {
      note_("Puna gives the second text of a pair its token type, and llama.cpp does not.");
    }
    std::string steps;
    for (const auto& [key, value] : builder_.own_keys) steps.append(" ").append(quote(key));
    if (!steps.empty()) note_("llama.cpp leaves to its caller what these keys say:" + steps);
    if (!builder_.unused.empty()) {
      note_(fmt::format(
          "Tensors that the text model does not use are left out: {} of them, such as {}.",
          builder_.unused.size(), quote(builder_.unused[0])));
    }
  }

  const Checkpoint& folder_;
  const ConversionNote& note_;
  GgufBuilder builder_;
  RecordedModel original_;
  Checkpoint gguf_;
  Metadata::Entries left_out_;
};

}  // namespace

Checkpoint as_gguf(Checkpoint folder, const ConversionNote& note) {
  Checkpoint gguf = Converter(folder, note).convert();
  gguf.path = std::move(folder.path);
  gguf.files = std::move(folder.files);
  gguf.watched = std::move(folder.watched);
  gguf.weight_paths = std::move(folder.weight_paths);
  return gguf;
}

}  // namespace puna
