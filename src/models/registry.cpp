#include "models/registry.h"

#include <algorithm>

#include "architecture_files.h"
#include "base/error.h"
#include "base/portable_math.h"
#include "models/architecture.h"

namespace puna {

namespace architectures {
#define PUNA_DECLARE(name) Architectures name();
PUNA_ARCHITECTURE_FILES(PUNA_DECLARE)
}  // namespace architectures

namespace {

Architectures all_architectures() {
  Architectures all;
#define PUNA_APPEND(name) std::ranges::copy(architectures::name(), std::back_inserter(all));
  PUNA_ARCHITECTURE_FILES(PUNA_APPEND)
  return all;
}

RecordedModel record(const Checkpoint& checkpoint, const Architecture& architecture,
                     std::optional<FolderMapping> mapping, Purpose purpose) {
  Model model(checkpoint, architecture.name, std::move(mapping), purpose);
  // Tables that early checkpoints saved, and the parts that see and hear.
  for (const char* unused :
       {".rotary_emb.inv_freq", "visual.", "vision_tower.", "multi_modal_projector.",
        "audio_tower.", "embed_vision.", "embed_audio."}) {
    model.ignore(unused);
  }
  architecture.record(model);
  const int layers = model.size("block_count");
  const int limit = model.position_limit;
  const int context_length = limit > 0 ? std::min(limit, model.size("context_length", limit))
                                       : model.size("context_length");
  return {std::string(architecture.name), layers, context_length, limit, std::move(model).finish()};
}

// Of a model that also sees or hears, the settings of its text model.
Metadata text_settings(const Metadata& config) {
  constexpr std::string_view kPrefix = "text_config.";
  if (!config.has("text_config.model_type") && !config.has("text_config.hidden_size"))
    return config;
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
  return text;
}

RecordedModel record_folder(const Checkpoint& checkpoint, Purpose purpose) {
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
      return record(checkpoint, architecture, std::move(mapping), purpose);
    }
  }
  fail("model_type {} is not supported; docs/models.md lists those that are", quote(wanted));
}

RecordedModel record_gguf(const Checkpoint& checkpoint, Purpose purpose) {
  const Metadata& metadata = checkpoint.metadata;
  const std::string type = metadata.find_string("general.type").value_or("model");
  if (type == "adapter" || type == "imatrix" || type == "mmproj")
    fail("this file is an {}, not a model", type);
  if (metadata.has("prism.hadamard.version")) fail("prism.hadamard weights are not supported");
  const std::string& wanted = metadata.string("general.architecture");
  for (const Architecture& architecture : all_architectures()) {
    if (architecture.name == wanted) return record(checkpoint, architecture, std::nullopt, purpose);
  }
  fail("architecture {} is not supported; docs/models.md lists those that are", quote(wanted));
}

}  // namespace

RecordedModel record_model(const Checkpoint& checkpoint, Purpose purpose) {
  const portable::FloatMode float_mode;
  return with_context(checkpoint.path.string(), [&] {
    return checkpoint.is_folder ? record_folder(checkpoint, purpose)
                                : record_gguf(checkpoint, purpose);
  });
}

}  // namespace puna
