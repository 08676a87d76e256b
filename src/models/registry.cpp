#include "models/registry.h"

#include <array>

#include "base/error.h"
#include "base/portable_math.h"
#include "models/architecture.h"

namespace puna {

Architecture llama();
Architecture qwen2();
Architecture qwen3();

namespace {

constexpr std::array kArchitectures = {llama, qwen2, qwen3};

RecordedModel record(const Checkpoint& checkpoint, const Architecture& architecture,
                     std::optional<FolderMapping> mapping) {
  Model model(checkpoint, architecture.name, std::move(mapping));
  architecture.record(model);
  const int layers = model.size("block_count");
  const int context_length = model.size("context_length");
  return {std::string(architecture.name), layers, context_length, std::move(model).finish()};
}

RecordedModel record_folder(const Checkpoint& checkpoint) {
  const std::string& wanted = checkpoint.metadata.string("model_type");
  std::string known;
  for (const auto describe : kArchitectures) {
    const Architecture architecture = describe();
    for (const auto& [model_type, map] : architecture.folder_types) {
      known += fmt::format("{}{}", known.empty() ? "" : ", ", model_type);
      if (model_type != wanted) continue;
      FolderMapping mapping{checkpoint.metadata};
      map(mapping);
      return record(checkpoint, architecture, std::move(mapping));
    }
  }
  fail("model_type {} is not supported yet; Puna runs {}", quote(wanted), known);
}

RecordedModel record_gguf(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata;
  const std::string type = metadata.find_string("general.type").value_or("model");
  if (type == "adapter" || type == "imatrix" || type == "mmproj")
    fail("this file is an {}, not a model", type);
  if (metadata.has("prism.hadamard.version")) fail("prism.hadamard weights are not supported");
  const std::string& wanted = metadata.string("general.architecture");
  std::string known;
  for (const auto describe : kArchitectures) {
    const Architecture architecture = describe();
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.name);
    if (architecture.name == wanted) return record(checkpoint, architecture, std::nullopt);
  }
  fail("architecture {} is not supported yet; Puna runs {}", quote(wanted), known);
}

}  // namespace

RecordedModel record_model(const Checkpoint& checkpoint) {
  const portable::FloatMode float_mode;
  return with_context(checkpoint.path.string(), [&] {
    return checkpoint.is_folder ? record_folder(checkpoint) : record_gguf(checkpoint);
  });
}

}  // namespace puna
