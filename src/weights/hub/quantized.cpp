#include "weights/hub/quantized.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/user_folders.h"
#include "weights/hub/blob.h"
#include "weights/hub/remote.h"
#include "weights/hub/repo_cache.h"

namespace puna::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCacheVariable = "PUNA_CACHE";

Path root() { return own_cache_root() / "quantized" / "v1"; }

// Matches the copy, and any temporary file that a killed process left of it.
bool is_of_type(const Path& path, const std::string& type) {
  return path.filename().string().starts_with(upper(type) + ".gguf");
}

}  // namespace

QuantizedCopies::QuantizedCopies(const std::string& repo)
    : repo_(repo), folder_(RepoCache(root(), repo).folder()) {}

std::vector<std::string> QuantizedCopies::repos() {
  return using_cache(kCacheVariable, [] { return cached_repos(root()); });
}

Path QuantizedCopies::file(const std::string& type, const std::string& commit) const {
  return folder_ / commit / (upper(type) + ".gguf");
}

Path QuantizedCopies::lock() const { return root() / ".locks" / (folder_.filename() += ".lock"); }

std::vector<std::string> QuantizedCopies::types() const {
  std::set<std::string> types;
  for (const Path& path : using_cache(kCacheVariable, [&] { return files_below(folder_); })) {
    if (path.extension() == ".gguf") types.insert(path.stem());
  }
  return {types.begin(), types.end()};
}

std::optional<Path> QuantizedCopies::find(const std::string& type,
                                          const std::string& commit) const {
  std::error_code absent;
  const Path path = file(type, commit);
  return is_regular_file(path, absent) ? std::optional(path) : std::nullopt;
}

std::optional<Path> QuantizedCopies::find_newest(const std::string& type) const {
  return using_cache(kCacheVariable, [&] {
    std::optional<Path> newest;
    for (const Path& revision : children(folder_)) {
      const std::optional<Path> path = find(type, revision.filename());
      if (path && (!newest || last_write_time(*path) > last_write_time(*newest))) newest = path;
    }
    return newest;
  });
}

Path QuantizedCopies::make(const std::string& type, const Path& snapshot, bool repair,
                           const Quantizing& quantizing, const Events& events) const {
  const std::string name = Name{repo_, upper(type)}.text();
  const Path path = file(type, snapshot.filename());
  const auto is_done = [&] {
    return find(type, snapshot.filename()) && (!repair || quantizing.is_whole(path));
  };
  if (is_done()) return path;
  using_cache(kCacheVariable, [&] {
    const FileLock held(
        lock(),
        [&] {
          notify(events, fmt::format("waiting for another process that is quantizing {}", repo_));
        },
        events.heartbeat);
    if (is_done()) return;
    create_directories(path.parent_path());
    for (const Path& left : children(path.parent_path())) {
      if (is_of_type(left, type)) fs::remove(left);
    }
    notify(events, fmt::format("quantizing {} once, with --fast, into {}", name, path.string()));
    with_context(name, [&] { quantizing.write(snapshot, type, path); });
  });
  return path;
}

std::optional<uint64_t> QuantizedCopies::remove(const std::string& type) const {
  return using_cache(kCacheVariable, [&] {
    std::optional<uint64_t> bytes;
    if (!exists(folder_)) return bytes;
    const FileLock held(lock(), {});
    for (const Path& path : files_below(folder_)) {
      if (!type.empty() && !is_of_type(path, type)) continue;
      bytes = bytes.value_or(0) + (is_symlink(path) ? 0 : file_size(path));
      fs::remove(path);
    }
    if (files_below(folder_).empty()) remove_all(folder_);
    return bytes;
  });
}

}  // namespace puna::hub
