#include "models/adapters/names.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/adapters/across.h"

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
std::vector<Change> with_stored_names(const std::vector<Change>& changes,
                                      const std::map<std::string_view, std::string_view>& names) {
  std::vector<Change> all;
  for (const Change& change : changes) {
    const std::vector<std::vector<Change>> spellings = spellings_of(change);
    const auto found = std::ranges::find_if(spellings, [&](const std::vector<Change>& spelling) {
      return names.contains(without_roots(spelling[0].tensor));
    });
    for (Change part : found == spellings.end() ? spellings[0] : *found) {
      const auto name = names.find(without_roots(part.tensor));
      if (name != names.end()) part.tensor = name->second;
      all.push_back(std::move(part));
    }
  }
  return all;
}

}  // namespace

std::vector<std::vector<Change>> spellings_of(const Change& change) {
  std::vector<std::vector<Change>> spellings = {{change}};
  for (const auto& [loaded, stored] : kStoredNames) {
    const std::string ending = fmt::format("mlp.{}", loaded);
    const int parts = stored[1].empty() ? 1 : 2;
    if (!change.tensor.ends_with(ending) || change.up.rows() % parts != 0) continue;
    const std::string layer = change.tensor.substr(0, change.tensor.size() - ending.size());
    const int rows = change.up.rows() / parts;
    std::vector<Change>& spelling = spellings.emplace_back();
    for (int part = 0; part < parts; ++part) {
      spelling.push_back(
          {layer + fmt::format(fmt::runtime(stored[part]), change.expert) + ".weight",
           change.up.slice_rows(part * rows, rows), change.down, change.factor});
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

std::vector<Change> in_terms_of(const Checkpoint& model, const MatrixSizes& sizes,
                                const Adapter& adapter) {
  if (model.is_folder != adapter.files->is_folder) {
    return model.is_folder ? gguf_on_folder(adapter.changes, model, sizes)
                           : peft_on_gguf(adapter.changes, model);
  }
  if (!model.is_folder) return adapter.changes;
  std::map<std::string_view, std::string_view> names;
  for (const auto& [name, tensor] : model.tensors) names.emplace(without_roots(name), name);
  return with_stored_names(adapter.changes, names);
}

}  // namespace puna
