#include "models/registry.h"

#include <algorithm>
#include <utility>

#include "architecture_files.h"
#include "base/error.h"
#include "base/portable_math.h"
#include "models/architecture.h"

namespace puna {

namespace architectures {
#define PUNA_DECLARE(name) \
  namespace name {         \
  Architectures list();    \
  }
PUNA_ARCHITECTURE_FILES(PUNA_DECLARE)
}  // namespace architectures

namespace {

Architectures all_architectures() {
  Architectures all;
#define PUNA_APPEND(name) std::ranges::copy(architectures::name::list(), std::back_inserter(all));
  PUNA_ARCHITECTURE_FILES(PUNA_APPEND)
  return all;
}

void start_gguf(const Model& model, GgufBuilder& builder) {
  const FolderMapping& mapping = model.mapping();
  for (const auto& [key, value] : mapping.settings.entries()) {
    if (mapping.settings.has(key)) builder.settings[key] = value;
  }
  for (const auto& [key, spelling] : mapping.keys) {
    const std::vector<std::string> names = alternatives(spelling);
    const auto given =
        std::ranges::find_if(names, [&](const auto& name) { return mapping.config.has(name); });
    builder.spellings[key] = given == names.end() ? names[0] : *given;
    if (given != names.end()) builder.settings[key] = mapping.config.entries().at(*given);
  }
}

void finish_gguf(Model& model, const Architecture& architecture) {
  GgufBuilder& builder = *std::exchange(model.builder, nullptr);
  builder.architecture = architecture.name;
  for (const auto& [name, tensor] : model.checkpoint().tensors) {
    if (!model.is_bound(name)) builder.unused.push_back(name);
  }
  if (architecture.conversion.amend) architecture.conversion.amend(model, builder);
}

struct RecordRequest {
  Purpose purpose;
  std::optional<Pooling> pooling = {};
  PlanOptions options = {};
  GgufBuilder* builder = nullptr;
};

RecordedModel record(const Checkpoint& checkpoint, const Architecture& architecture,
                     std::optional<FolderMapping> mapping, RecordRequest request) {
  auto& [purpose, pooling, options, builder] = request;
  Model model(checkpoint, architecture.name, std::move(mapping), purpose, options);
  model.builder = builder;
  if (builder) start_gguf(model, *builder);
  model.ignore(".rotary_emb.inv_freq");  // saved by early checkpoints
  for (const char* fp8_kv_scale : {".attn_k.k_scale", ".attn_v.v_scale"})
    model.ignore(fp8_kv_scale);
  for (const char* tower : kTowerNames) model.ignore(tower);
  architecture.record(model);
  if (model.recorder().plan().entries.at(Role::main).is_bidirectional) purpose = Purpose::embedding;
  if (purpose == Purpose::generation) ignore_heads(model);
  EmbeddingRecipe recipe =
      purpose == Purpose::embedding ? record_recipe(model, pooling) : EmbeddingRecipe();
  const int layers = model.size("block_count");
  const int limit = model.position_limit;
  const int context_length = limit > 0
                                 ? std::min(limit, model.size("context_length", limit))
                                 : std::max(model.size("context_length"), recipe.stated_length);
  const auto start =
      Token(std::clamp<int64_t>(model.integer("decoder_start_token_id", 0), -1, INT32_MAX));
  if (builder) finish_gguf(model, architecture);
  WatchedFiles files = checkpoint.watched;
  for (const auto& dense : recipe.dense_files) files.add(dense->watched);
  return {std::string(architecture.name),
          layers,
          context_length,
          limit,
          std::move(model).finish(),
          purpose,
          std::move(recipe),
          start,
          std::move(files)};
}

// The text model's settings. For a multimodal model, they are nested under text_config.
Metadata text_settings(const Metadata& config) {
  constexpr std::string_view kPrefix = "text_config.";
  if (!config.has("text_config.model_type") && !config.has("text_config.hidden_size")) {
    return config;
  }
  Metadata text;
  for (const char* shared :
       {"model_type", "tie_word_embeddings", "quantization_config.quant_method"}) {
    if (config.has(shared)) text.set(shared, config.entries().at(shared));
  }
  for (const auto& [key, value] : config.entries()) {
    // transformers ties the head by the outer setting.
    if (key.starts_with(kPrefix) &&
        (key != "text_config.tie_word_embeddings" || !text.has("tie_word_embeddings"))) {
      text.set(key.substr(kPrefix.size()), value);
    }
  }
  // Wrappers tie by default, and a head that is in the file is used anyway.
  if (!text.has("tie_word_embeddings")) text.set("tie_word_embeddings", true);
  return text;
}

RecordedModel record_folder(const Checkpoint& checkpoint, const RecordRequest& request) {
  FolderMapping mapping{text_settings(checkpoint.metadata)};
  const std::string method =
      mapping.config.find_string("quantization_config.quant_method").value_or("mxfp4");
  if (method != "mxfp4") {
    fail("weights quantized with {} are not supported; use the original model or a GGUF of it",
         quote(method));
  }
  const std::string wanted = mapping.config.string("model_type");
  for (const Architecture& architecture : all_architectures()) {
    for (const auto& [model_type, map] : architecture.folder_types) {
      if (model_type != wanted) continue;
      map(mapping);
      // One model_type may cover several architectures, and its mapping then names the one.
      const auto named = mapping.settings.find_string("general.architecture");
      return record(checkpoint, named ? architecture_named(*named) : architecture,
                    std::move(mapping), request);
    }
  }
  fail("model_type {} is not supported; docs/user/models.md lists those that are", quote(wanted));
}

RecordedModel record_gguf(const Checkpoint& checkpoint, const RecordRequest& request) {
  const Metadata& metadata = checkpoint.metadata;
  const std::string type = metadata.find_string("general.type").value_or("model");
  if (type == "adapter" || type == "imatrix" || type == "mmproj") {
    fail("this file is an {}, not a model", type);
  }
  if (metadata.has("prism.hadamard.version")) fail("prism.hadamard weights are not supported");
  return record(checkpoint, architecture_named(metadata.string("general.architecture")),
                std::nullopt, request);
}

}  // namespace

Architecture architecture_named(const std::string& wanted) {
  for (const Architecture& architecture : all_architectures()) {
    if (architecture.name == wanted) return architecture;
  }
  fail("architecture {} is not supported; docs/user/models.md lists those that are", quote(wanted));
}

RecordedModel record_for_gguf(const Checkpoint& folder, GgufBuilder& builder) {
  const portable::FloatMode float_mode;
  RecordRequest request{.purpose = usual_purpose(folder),
                        .options = {.wants_draft_entry = true},
                        .builder = &builder};
  return with_context(folder.path.string(), [&] {
    try {
      return record_folder(folder, request);
    } catch (const Error& error) {
      if (builder.mtp_layers == 0) throw;
      builder = {.notes = {fmt::format("The MTP head is left out: {}.", error.what())}};
      request.options.wants_draft_entry = false;
      return record_folder(folder, request);
    }
  });
}

Purpose usual_purpose(const Checkpoint& checkpoint) {
  const Metadata& settings = checkpoint.metadata;
  const bool embeds = with_context(checkpoint.path.string(), [&] {
    if (checkpoint.is_folder) {
      std::error_code ignored;
      return exists(checkpoint.path / "modules.json", ignored) ||
             settings.find_flag("is_causal") == false ||
             checkpoint.tensors.contains("score.weight");
    }
    const std::string name = settings.find_string("general.architecture").value_or("");
    return settings.find_integer(name + ".pooling_type") > 0 ||
           settings.find_flag(name + ".attention.causal") == false;
  });
  return embeds ? Purpose::embedding : Purpose::generation;
}

RecordedModel record_model(const Checkpoint& checkpoint, Purpose purpose,
                           std::optional<Pooling> pooling, PlanOptions options) {
  const portable::FloatMode float_mode;
  return with_context(checkpoint.path.string(), [&] {
    return (checkpoint.is_folder ? record_folder : record_gguf)(checkpoint,
                                                                {purpose, pooling, options});
  });
}

}  // namespace puna
