#include "models/adapters/names.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/adapters/cross_format.h"

namespace puna {
namespace {

// A module's path and its tensor's name often differ in these.
std::string_view without_roots(std::string_view name) {
  for (const std::string_view root :
       {"model.", "language_model.", "transformer.", "bert.", "roberta."}) {
    if (name.starts_with(root)) return without_roots(name.substr(root.size()));
  }
  return name;
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, without_roots(name)) > 0;
}

// transformers stacks experts and renames some modules as it loads a folder, and PEFT's names are
// the result. These are the stored names for the part after "mlp.", with {} for an expert.
struct StoredAs {
  std::string_view loaded;
  std::array<std::string_view, 2> stored;  // if there are two, each is half of the rows
};
constexpr StoredAs kStoredNames[] = {
    {"experts.gate_up_proj", {"mlp.experts.{}.gate_proj", "mlp.experts.{}.up_proj"}},
    {"experts.down_proj", {"mlp.experts.{}.down_proj"}},
    {"experts.gate_up_proj", {"block_sparse_moe.experts.{}.w1", "block_sparse_moe.experts.{}.w3"}},
    {"experts.down_proj", {"block_sparse_moe.experts.{}.w2"}},
    {"gate.weight", {"block_sparse_moe.gate"}},
};

// `names` has each of a folder's tensors, by its name without roots.
std::vector<LoraDelta> with_stored_names(
    const std::vector<LoraDelta>& deltas,
    const std::map<std::string_view, std::string_view>& names) {
  std::vector<LoraDelta> all;
  for (const LoraDelta& delta : deltas) {
    const std::vector<std::vector<LoraDelta>> spellings = spellings_of(delta);
    const auto found = std::ranges::find_if(spellings, [&](const std::vector<LoraDelta>& spelling) {
      return names.contains(without_roots(spelling[0].tensor));
    });
    for (LoraDelta part : found == spellings.end() ? spellings[0] : *found) {
      const auto name = names.find(without_roots(part.tensor));
      if (name != names.end()) part.tensor = name->second;
      all.push_back(std::move(part));
    }
  }
  return all;
}

}  // namespace

std::vector<std::vector<LoraDelta>> spellings_of(const LoraDelta& delta) {
  std::vector<std::vector<LoraDelta>> spellings = {{delta}};
  for (const auto& [loaded, stored] : kStoredNames) {
    const std::string ending = fmt::format("mlp.{}", loaded);
    const int parts = stored[1].empty() ? 1 : 2;
    if (!delta.tensor.ends_with(ending) || delta.up.rows() % parts != 0) continue;
    const std::string layer = delta.tensor.substr(0, delta.tensor.size() - ending.size());
    const int rows = delta.up.rows() / parts;
    std::vector<LoraDelta>& spelling = spellings.emplace_back();
    for (int part = 0; part < parts; ++part) {
      spelling.push_back({layer + fmt::format(fmt::runtime(stored[part]), delta.expert) + ".weight",
                          delta.up.slice_rows(part * rows, rows), delta.down, delta.factor});
    }
  }
  return spellings;
}

bool is_head_name(std::string_view name) {
  return is_one_of(name, {"output.weight", "lm_head.weight", "output_layer.weight"});
}

bool is_table_name(std::string_view name) {
  return is_one_of(name, {"token_embd.weight", "embed_tokens.weight", "wte.weight",
                          "word_embeddings.weight", "embeddings.word_embeddings.weight"});
}

std::vector<LoraDelta> in_terms_of(const Checkpoint& model, const MatrixSizes& sizes,
                                   const Adapter& adapter) {
  if (model.is_folder != adapter.files->is_folder) {
    return model.is_folder ? gguf_on_folder(adapter.deltas, model, sizes)
                           : peft_on_gguf(adapter.deltas, model);
  }
  if (!model.is_folder) return adapter.deltas;
  std::map<std::string_view, std::string_view> names;
  for (const auto& [name, tensor] : model.tensors) names.emplace(without_roots(name), name);
  return with_stored_names(adapter.deltas, names);
}

}  // namespace puna
