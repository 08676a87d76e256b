#include "weights/hub/removal.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "weights/hub/blob.h"
#include "weights/hub/repo_cache.h"
#include "weights/hub/selection.h"

namespace puna::hub {
namespace {

namespace fs = std::filesystem;

// Where `path` really is, without following its last part.
Path location(const Path& path) { return weakly_canonical(path.parent_path()) / path.filename(); }

// Follows one link only, since a blob may itself be a link.
Path link_target(const Path& link) { return location(link.parent_path() / read_symlink(link)); }

bool is_below(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// Deletes files, and keeps count.
class Eraser {
 public:
  explicit Eraser(const Path& root) : root_(weakly_canonical(root)) {}

  uint64_t bytes() const { return bytes_; }
  bool found_any() const { return found_any_; }

  void erase(const Path& path) {
    const fs::file_status status = symlink_status(path);
    if (!exists(status)) return;
    if (!is_below(location(path), root_)) {
      fail("{} lies outside the cache, through a link; delete it by hand", location(path).string());
    }
    if (is_symlink(status)) targets_.insert(link_target(path));
    if (is_regular_file(status) && hard_link_count(path) == 1) bytes_ += file_size(path);
    fs::remove(path);
    found_any_ = true;
  }

  // Erases `others` and the blobs that deleted links led to, unless a snapshot still links to them.
  void erase_unused_blobs(const RepoCache& cache, std::set<Path> others) {
    const Path blobs = weakly_canonical(cache.folder() / "blobs");
    for (const Path& target : targets_) {
      if (target.parent_path() == blobs) others.insert(target);
    }
    for (const Path& path : files_below(cache.folder() / "snapshots")) {
      if (is_symlink(path)) others.erase(link_target(path));
    }
    for (const Path& blob : others) erase(blob);
  }

  // huggingface_hub may make a blob a link to ROOT/blobs/XX/HASH, which repos share.
  void erase_unused_shared_blobs() {
    for (const Path& target : std::set<Path>(targets_)) {
      if (target.parent_path().parent_path() != root_ / "blobs" || !exists(target)) continue;
      const FileLock lock(Path(target) += ".lock", {});
      if (is_shared(target)) continue;
      erase(target);
      fs::remove(Path(target) += ".refs");
    }
  }

 private:
  bool is_shared(const Path& target) const {
    for (const Path& repo : children(root_)) {
      for (const Path& blob : children(repo / "blobs")) {
        if (is_symlink(blob) && link_target(blob) == target) return true;
      }
    }
    return false;
  }

  Path root_;
  std::set<Path> targets_;  // of the links deleted
  uint64_t bytes_ = 0;
  bool found_any_ = false;
};

void erase_type(const RepoCache& cache, const Name& name, Eraser& eraser) {
  std::vector<Path> links;
  std::set<Path> downloads;  // an interrupted download has no link yet
  for (const std::string& commit : cache.all_commits()) {
    const Listing listing = cache.listing(commit).value_or(cache.present_files(commit));
    const std::vector<GgufModel> models = matching_models(listing, name.type);
    if (models.size() > 1) {
      fail("{} fits several models; name one as `puna list` shows it", name.text());
    }
    if (models.empty()) continue;
    for (const std::string& file : models[0].files()) {
      links.push_back(cache.snapshot(commit) / file);
      const auto found = listing.find(file);
      if (found == listing.end() || !is_checksum(found->second.checksum)) continue;
      downloads.insert(location(cache.blob(found->second)));
      downloads.insert(location(cache.partial(found->second)));
    }
  }
  for (const Path& link : links) eraser.erase(link);
  eraser.erase_unused_blobs(cache, std::move(downloads));
}

}  // namespace

std::optional<uint64_t> remove_model(const Path& root, const Name& name) {
  const RepoCache cache(root, name.repo);
  const Path& folder = cache.folder();
  Eraser eraser(root);
  if (!name.type.empty()) erase_type(cache, name, eraser);
  if (name.type.empty() ? !exists(symlink_status(folder)) : !eraser.found_any()) {
    return std::nullopt;
  }
  if (name.type.empty() ||
      (files_below(folder / "snapshots").empty() && children(folder / "blobs").empty())) {
    for (const Path& file : files_below(folder)) eraser.erase(file);
    remove_all(folder);
  }
  eraser.erase_unused_shared_blobs();
  return eraser.bytes();
}

}  // namespace puna::hub
