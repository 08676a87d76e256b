#include "weights/hub/repo_cache.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "weights/hub/names.h"

namespace puna::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelPrefix = "models--";

std::string read_ref(const Path& path) {
  const std::string commit(is_regular_file(path) ? trim(read_text(path)) : "");
  return is_commit(commit) ? commit : "";
}

}  // namespace

std::vector<Path> children(const Path& folder) {
  if (!is_directory(folder)) return {};
  std::vector<Path> paths(fs::directory_iterator(folder), {});
  std::ranges::sort(paths);
  return paths;
}

std::vector<Path> files_below(const Path& folder) {
  std::vector<Path> paths;
  if (!is_directory(folder)) return paths;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!is_directory(entry.symlink_status())) paths.push_back(entry.path());
  }
  return paths;
}

std::vector<std::string> cached_repos(const Path& root) {
  std::vector<std::string> repos;
  for (const Path& folder : children(root)) {
    const std::string text = folder.filename();
    const size_t start = kModelPrefix.size();
    const size_t slash = text.find("--", start);
    if (!text.starts_with(kModelPrefix) || slash == std::string::npos) continue;
    const std::string repo =
        fmt::format("{}/{}", text.substr(start, slash - start), text.substr(slash + 2));
    if (const auto name = parse_name(repo); name && name->type.empty()) repos.push_back(repo);
  }
  return repos;
}

RepoCache::RepoCache(const Path& root, const std::string& repo)
    : folder_(root / fmt::format("{}{}--{}", kModelPrefix, repo.substr(0, repo.find('/')),
                                 repo.substr(repo.find('/') + 1))) {}

Path RepoCache::blob(const RemoteFile& file) const {
  PUNA_ASSERT(is_checksum(file.checksum));
  return folder_ / "blobs" / file.checksum;
}

Path RepoCache::lock(const RemoteFile& file) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (blob(file).filename() += ".lock");
}

std::string RepoCache::main_commit() const { return read_ref(folder_ / "refs/main"); }

std::vector<std::string> RepoCache::all_commits() const {
  std::vector<Path> folders = children(folder_ / "snapshots");
  std::erase_if(folders, [](const Path& folder) {
    return !is_commit(folder.filename().string()) || !is_directory(folder);
  });
  std::ranges::sort(folders, std::greater(),
                    [](const Path& path) { return last_write_time(path); });
  std::vector<std::string> commits;
  for (const Path& folder : folders) commits.push_back(folder.filename());
  return commits;
}

std::vector<std::string> RepoCache::usable_commits() const {
  std::set<std::string> named;
  for (const Path& ref : files_below(folder_ / "refs")) named.insert(read_ref(ref));
  std::vector<std::string> commits = all_commits();
  std::erase_if(commits, [&](const std::string& commit) { return named.contains(commit); });
  if (const std::string main = main_commit(); !main.empty()) commits.insert(commits.begin(), main);
  return commits;
}

std::optional<Listing> RepoCache::listing(const std::string& commit) const {
  std::optional<Listing> ours = read_listing(folder_ / ".puna" / (commit + ".json"));
  return ours ? std::move(ours) : read_listing(folder_ / "trees" / (commit + ".json"));
}

Listing RepoCache::present_files(const std::string& commit) const {
  Listing files;
  const Path folder = snapshot(commit);
  for (const Path& path : files_below(folder)) {
    std::error_code broken;
    const uint64_t size = file_size(path, broken);
    if (!broken) files[path.lexically_relative(folder)] = {size, ""};
  }
  return files;
}

void RepoCache::begin(const std::string& commit, const Listing& files) const {
  for (const Path& path : {folder_ / "blobs", folder_ / ".puna", snapshot(commit)}) {
    create_directories(path);
  }
  // Not in trees/: given a listing there, huggingface_hub refuses a snapshot that lacks any file.
  write_listing(folder_ / ".puna" / (commit + ".json"), files);
}

void RepoCache::link(const std::string& commit, const std::string& name,
                     const RemoteFile& file) const {
  PUNA_ASSERT(is_commit(commit) && is_safe_file_name(name));
  const Path path = snapshot(commit) / name;
  create_directories(path.parent_path());
  fs::remove(path);
  create_symlink(blob(file).lexically_relative(path.parent_path()), path);
}

void RepoCache::set_main(const std::string& commit) const {
  if (main_commit() == commit) return;
  create_directories(folder_ / "refs");
  write_file(folder_ / "refs/main", commit);
}

}  // namespace puna::hub
