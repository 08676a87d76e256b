#include "weights/hub/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace puna::hub {
namespace {

constexpr const char* kDefaultType = "Q4_K_M";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kRwkvVocabulary = "rwkv_vocab_v20230424.txt";
constexpr std::array kSettingsFiles = {"config.json",
                                       "generation_config.json",
                                       "tokenizer.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "chat_template.jinja",
                                       "chat_template.json",
                                       kRwkvVocabulary};
// These, and the folders of its modules, configure a sentence-transformers model.
constexpr std::array kRecipeFiles = {"modules.json", "sentence_bert_config.json",
                                     "config_sentence_transformers.json"};

// In `shape`, '#' stands for any digit.
bool starts_like(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text.substr(0, shape.size()), shape, [](char c, char wanted) {
    return wanted == '#' ? c >= '0' && c <= '9' : c == wanted;
  });
}

bool is_type(std::string_view word) {
  constexpr std::array kShapes = {"Q#",   "IQ#",  "TQ#",  "F16",   "F32",
                                  "BF16", "FP16", "FP32", "MXFP#", "NVFP#"};
  return std::ranges::any_of(kShapes, [&](std::string_view shape) {
    return starts_like(word, shape) && (word.size() == shape.size() || word[shape.size()] == '_');
  });
}

// Finds the last quantization type in an upper-case path, so that the file's name wins over its
// folder's.
std::string_view find_type(std::string_view path) {
  std::string_view type;
  for (size_t at = 0; at < path.size(); ++at) {
    if (at > 0 && std::string_view("-./ _").find(path[at - 1]) == std::string_view::npos) continue;
    const std::string_view word = path.substr(at, path.find_first_of("-./ ", at) - at);
    if (!is_type(word)) continue;
    const size_t start = path.substr(0, at).ends_with("UD-") ? at - 3 : at;  // Unsloth's variants
    at += word.size();
    type = path.substr(start, at - start);
  }
  return type;
}

// Whether a GGUF file is a projector or an importance matrix. "Model-imatrix-Q4_K_M" is a model
// made with a matrix; "Model-F16-imatrix" is the matrix.
bool is_companion(const std::string& stem) {
  const std::string file = upper(Path(stem).filename().string());
  const size_t matrix = file.rfind("IMATRIX");
  return upper(stem).find("MMPROJ") != std::string_view::npos ||
         (matrix != std::string_view::npos &&
          (matrix == 0 || find_type(file.substr(matrix)).empty()));
}

std::string labels_of(const std::vector<GgufModel>& models) {
  constexpr size_t kMostShown = 40;
  std::string text;
  for (size_t i = 0; i < std::min(models.size(), kMostShown); ++i) {
    text += (i == 0 ? "" : ", ") + models[i].label;
  }
  return models.size() > kMostShown ? text + ", ..." : text;
}

Selection select_gguf(const Name& name, const Listing& listing) {
  const std::string type = name.type.empty() ? kDefaultType : name.type;
  const std::vector<GgufModel> matches = matching_models(listing, type);
  if (matches.empty()) {
    fail("{} has no {} file; name one of its types, as in {}:TYPE: {}", name.repo, type, name.repo,
         labels_of(gguf_models(listing)));
  }
  if (matches.size() > 1) {
    fail("{} has several {} models; name one of them, as in {}:NAME: {}", name.repo, type,
         name.repo, labels_of(matches));
  }
  const std::vector<std::string> files = matches[0].files();
  return {files, files[0]};
}

void check_file(const Name& name, const std::string& file, const Listing& listing) {
  if (!is_safe_file_name(file)) {
    fail("{} names the file {}, which is not a safe path; use another repo", name.repo,
         quote(file));
  }
  if (!listing.contains(file)) {
    fail("{} lacks {}, which is part of the model; use another repo", name.repo, quote(file));
  }
}

bool is_in_recipe(std::string_view file) {
  const std::string_view inside = file.substr(file.find('/') + 1);
  return std::ranges::find(kRecipeFiles, file) != kRecipeFiles.end() ||
         (starts_like(file, "#_") && (inside == "config.json" || inside == kWeights));
}

Selection select_safetensors(const Name& name, Need need, const Listing& listing,
                             const Fetch& fetch) {
  check_file(name, "config.json", listing);
  Selection selection;
  for (const auto& [file, unused] : listing) {
    if (std::ranges::find(kSettingsFiles, file) != kSettingsFiles.end() ||
        (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja")) ||
        (need == Need::everything && listing.contains("modules.json") && is_in_recipe(file))) {
      selection.files.push_back(file);
    }
  }
  if (need == Need::tokenizer) return selection;
  if (listing.contains(kWeights)) {
    selection.files.emplace_back(kWeights);
  } else {
    const std::set<std::string> shards = read_shard_names(fetch(kIndex));
    selection.files.emplace_back(kIndex);
    selection.files.insert(selection.files.end(), shards.begin(), shards.end());
  }
  return selection;
}

}  // namespace

std::vector<std::string> GgufModel::files() const {
  if (shards == 0) return {stem + ".gguf"};
  std::vector<std::string> names;
  for (int i = 1; i <= shards; ++i) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, i, shards));
  }
  return names;
}

std::vector<GgufModel> gguf_models(const Listing& listing) {
  constexpr std::string_view kShardShape = "-#####-of-#####";
  std::map<std::string, int> shards_of;
  for (const auto& [file, unused] : listing) {
    if (!file.ends_with(".gguf") || !is_safe_file_name(file)) continue;
    std::string stem = file.substr(0, file.rfind('.'));
    int shards = 0;
    if (stem.size() > kShardShape.size() &&
        starts_like(stem.substr(stem.size() - kShardShape.size()), kShardShape)) {
      shards = std::stoi(stem.substr(stem.size() - 5));
      stem.resize(stem.size() - kShardShape.size());
    }
    // Some repos hold a model both whole and split. The whole file sorts last, and wins.
    if (!is_companion(stem)) shards_of[stem] = shards;
  }

  std::vector<GgufModel> models;
  std::map<std::string, int> count_of;
  for (const auto& [stem, shards] : shards_of) {
    models.push_back({stem, std::string(find_type(upper(stem))), "", shards});
    ++count_of[models.back().type];
  }
  for (GgufModel& model : models) {
    const bool by_type = !model.type.empty() && count_of[model.type] == 1;
    model.label = by_type ? model.type : model.stem + ".gguf";
  }
  return models;
}

std::vector<GgufModel> matching_models(const Listing& listing, std::string_view type) {
  const std::string wanted = upper(type);
  const auto fit = [&](const GgufModel& model) {
    const std::string stem = upper(model.stem);
    if (model.label == type) return 4;
    if (model.type == wanted) return 3;
    if (stem == wanted || stem + ".GGUF" == wanted) return 2;
    return model.type == "UD-" + wanted ? 1 : 0;
  };
  std::vector<GgufModel> models = gguf_models(listing);
  int best = 1;
  for (const GgufModel& model : models) best = std::max(best, fit(model));
  std::erase_if(models, [&](const GgufModel& model) { return fit(model) < best; });
  return models;
}

Selection select_files(const Name& name, Need need, const Listing& listing, const Fetch& fetch) {
  const bool has_safetensors = listing.contains(kWeights) || listing.contains(kIndex);
  const bool has_gguf = !gguf_models(listing).empty();
  const bool has_tokenizer =
      listing.contains("tokenizer.json") || listing.contains(kRwkvVocabulary);
  Selection selection;
  if (has_gguf && !(name.type.empty() && has_safetensors && listing.contains("config.json"))) {
    selection = select_gguf(name, listing);
  } else if (!has_safetensors && (need != Need::tokenizer || !has_tokenizer)) {
    fail("{} has no GGUF model and no model.safetensors; name a repo that has one", name.repo);
  } else {
    selection = select_safetensors(name, need, listing, fetch);
  }
  for (const std::string& file : selection.files) check_file(name, file, listing);
  return selection;
}

}  // namespace puna::hub
