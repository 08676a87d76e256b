#include "weights/checkpoint/checkpoint.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "weights/checkpoint/gguf.h"
#include "weights/checkpoint/json_settings.h"
#include "weights/checkpoint/old_checkpoint.h"
#include "weights/checkpoint/safetensors.h"

namespace puna {
namespace {

template <class Reader>
auto read_file(Checkpoint& checkpoint, const Path& path, Reader reader) {
  const Bytes bytes = checkpoint.map_file(path);
  auto contents = with_context(path.string(), [&] { return reader(bytes); });
  release_file_pages(bytes);
  return contents;
}

void add_tensors(Checkpoint& checkpoint, Tensors tensors, const Path& file) {
  for (auto& [name, tensor] : tensors) tensor.mapped = true;
  checkpoint.tensors.merge(tensors);
  if (!tensors.empty()) {
    fail("{}: tensor {} is in another shard too", file.string(), quote(tensors.begin()->first));
  }
}

void take_settings(Checkpoint& checkpoint, GgufFile& file) {
  checkpoint.metadata = std::move(file.metadata);
  checkpoint.stored_values = std::move(file.stored_values);
}

void open_shards(Checkpoint& checkpoint, const GgufFile& given) {
  const std::string path = checkpoint.path.string();
  const std::string suffix = shard_suffix(given.shard, given.shards);
  if (!path.ends_with(suffix)) {
    fail("{} is shard {} of {}, so its name must end in {}, with the other shards beside it", path,
         given.shard + 1, given.shards, suffix);
  }
  for (int index = 0; index < given.shards; ++index) {
    const std::string file =
        path.substr(0, path.size() - suffix.size()) + shard_suffix(index, given.shards);
    if (!is_present(file)) fail("shard {} of {} is missing: {}", index + 1, given.shards, file);
    GgufFile shard = index == given.shard ? given : read_file(checkpoint, file, read_gguf);
    if (shard.shard != index || shard.shards != given.shards ||
        shard.tensors_in_all_shards != given.tensors_in_all_shards) {
      fail("{} is not shard {} of the same model as {}", file, index + 1, path);
    }
    if (index == 0) take_settings(checkpoint, shard);
    add_tensors(checkpoint, std::move(shard.tensors), file);
  }
  if (int64_t(checkpoint.tensors.size()) != given.tensors_in_all_shards) {
    fail("{}: the shards should hold {} tensors, but hold {}", path, given.tensors_in_all_shards,
         checkpoint.tensors.size());
  }
}

// Opens a model from before GGUF, whose parts are NAME, NAME.1, NAME.2 and so on.
void open_old_files(Checkpoint& checkpoint, const Checkpoint* adapted) {
  const OldFile given = read_file(checkpoint, checkpoint.path, read_old_file);
  Path first = checkpoint.path;
  for (int index = 1; index < given.parts; ++index) {
    if (checkpoint.path.extension() == fmt::format(".{}", index)) first.replace_extension();
  }
  std::vector<OldFile> parts;
  for (int index = 0; index < given.parts; ++index) {
    const Path file = index == 0 ? first : Path(fmt::format("{}.{}", first.string(), index));
    if (!is_present(file)) {
      fail("part {} of {} is missing: {}", index + 1, given.parts, file.string());
    }
    parts.push_back(file == checkpoint.path ? given : read_file(checkpoint, file, read_old_file));
    if (!parts.back().is_like(given)) {
      fail("{} is not a part of the same model as {}", file.string(), checkpoint.path.string());
    }
  }
  OldSettings settings{.file = Path(first) += ".json", .adapted = adapted};
  if (is_present(settings.file)) {
    settings.given = read_json_settings(settings.file);
    read_file(checkpoint, settings.file, std::identity());  // so that the model's digest covers it
  }
  take_old_files(checkpoint, parts, settings);
}

void open_gguf(Checkpoint& checkpoint) {
  GgufFile file = read_file(checkpoint, checkpoint.path, read_gguf);
  if (file.shards > 1) {
    open_shards(checkpoint, file);
    return;
  }
  take_settings(checkpoint, file);
  add_tensors(checkpoint, std::move(file.tensors), checkpoint.path);
}

void open_indexed_safetensors(Checkpoint& checkpoint, const Path& index_path) {
  const Metadata index = read_json_settings(index_path);
  constexpr std::string_view kPrefix = "weight_map.";
  std::set<std::string> opened;
  for (const auto& [key, value] : index.entries()) {
    if (!key.starts_with(kPrefix)) continue;
    const auto* name = std::get_if<std::string>(&value);
    if (name == nullptr || name->find('/') != std::string::npos ||
        std::ranges::any_of(*name, [](unsigned char c) { return c < ' '; })) {
      fail("{}: {} should name a file in the same folder", index_path.string(), quote(key));
    }
    const Path file = checkpoint.path / *name;
    if (opened.insert(*name).second) {
      add_tensors(checkpoint, read_file(checkpoint, file, read_safetensors), file);
    }
    const std::string tensor = key.substr(kPrefix.size());
    if (!checkpoint.tensors.contains(tensor)) {
      fail("{} lacks tensor {}, which the index lists", file.string(), quote(tensor));
    }
  }
  if (opened.empty()) fail("{} has no weight_map", index_path.string());
}

void open_folder(Checkpoint& checkpoint, FolderWeights weights) {
  if (weights == FolderWeights::ignored) return;
  const Path& folder = checkpoint.path;
  const Path config = folder / "config.json";
  const auto is_weights = [](const Path& file) { return file.extension() == ".safetensors"; };
  if (weights == FolderWeights::optional &&
      std::none_of(std::filesystem::directory_iterator(folder), {}, is_weights)) {
    if (exists(config)) checkpoint.metadata = read_json_settings(config);
    return;
  }
  if (!is_present(config)) {
    fail("{} has no config.json; give a Hugging Face folder, or the path of a GGUF file",
         folder.string());
  }
  checkpoint.metadata = read_json_settings(config);
  checkpoint.config_text = read_text(config);
  if (const Path whole = folder / "model.safetensors"; is_present(whole)) {
    add_tensors(checkpoint, read_file(checkpoint, whole, read_safetensors), whole);
  } else if (const Path index = folder / "model.safetensors.index.json"; is_present(index)) {
    open_indexed_safetensors(checkpoint, index);
  } else {
    fail(
        "{} has neither model.safetensors nor model.safetensors.index.json; "
        "other weights, such as pytorch_model.bin, must be saved as safetensors first",
        folder.string());
  }
}

Checkpoint open_any(const Path& path, FolderWeights weights, const Checkpoint* adapted) {
  std::error_code ignored;
  Checkpoint checkpoint{.path = path, .is_folder = is_directory(path, ignored)};
  if (checkpoint.is_folder) {
    open_folder(checkpoint, weights);
  } else if (path.extension() == ".safetensors") {
    fail("{} holds only weights; give the folder that it is in", path.string());
  } else if (is_old_file(Mapping::open(path).bytes())) {
    open_old_files(checkpoint, adapted);
  } else {
    open_gguf(checkpoint);
  }
  checkpoint.watched.check();
  return checkpoint;
}

// Outputs, such as a GGUF file or a saved state, may be kept in a model's folder and be replaced.
bool may_be_part_of_folder(const Path& file) {
  const std::set<Path> extensions = {".json",     ".jinja", ".safetensors", ".model",
                                     ".tiktoken", ".txt",   ".md",          ".py"};
  return extensions.contains(file.extension()) ||
         file.filename().string().starts_with("pytorch_model");
}

}  // namespace

Bytes Checkpoint::map_file(const Path& file) {
  const Mapping& mapping = files.emplace_back(Mapping::open(file));
  weight_paths.push_back(file);
  watched.add(mapping.watch());
  return mapping.bytes();
}

bool Checkpoint::owns(const Path& file) const {
  constexpr int kDeepestPart = 2;
  if (!is_present(file)) return false;
  const auto is_file = [&](const Path& other) { return is_same_file(other, file); };
  if (std::ranges::any_of(watched.paths(), is_file)) return true;
  using std::filesystem::directory_options;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(
      path, directory_options::follow_directory_symlink | directory_options::skip_permission_denied,
      error);
  for (; entry != end(entry); entry.increment(error)) {
    if (may_be_part_of_folder(*entry) && is_file(*entry)) return true;
    if (entry.depth() == kDeepestPart) entry.disable_recursion_pending();
  }
  return false;
}

Checkpoint open_checkpoint(const Path& path, FolderWeights weights) {
  return open_any(path, weights, nullptr);
}

Checkpoint open_adapter_file(const Path& path, const Checkpoint& model) {
  return open_any(path, FolderWeights::required, &model);
}

}  // namespace puna
