#pragma once

// One repo's folder in the Hugging Face cache:
//   blobs/CHECKSUM, blobs/CHECKSUM.incomplete
//   snapshots/COMMIT/FILE   a relative link to a blob
//   refs/main               a commit id
//   trees/COMMIT.json       huggingface_hub's listing
//   .puna/COMMIT.json       ours

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "weights/hub/listing.h"

namespace puna::hub {

// Runs `body`, and turns a file system's failure into an Error that names the cache's `variable`.
template <class Body>
auto using_cache(const char* variable, const Body& body) {
  try {
    return body();
  } catch (const std::filesystem::filesystem_error& error) {
    const Path& path = error.path2().empty() ? error.path1() : error.path2();
    fail("cannot use {}: {}; mend that, or set {} to another folder", path.string(),
         error.code().message(), variable);
  }
}

// The entries of `folder`, sorted. Empty if it is missing.
std::vector<Path> children(const Path& folder);

// Everything below `folder` but folders. Links are not followed.
std::vector<Path> files_below(const Path& folder);

std::vector<std::string> cached_repos(const Path& root);

class RepoCache {
 public:
  RepoCache(const Path& root, const std::string& repo);

  const Path& folder() const { return folder_; }
  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path blob(const RemoteFile& file) const;
  Path partial(const RemoteFile& file) const { return blob(file) += ".incomplete"; }
  Path lock(const RemoteFile& file) const;

  std::string main_commit() const;  // empty if unknown
  // The main commit, then those of no branch or tag, newest first.
  std::vector<std::string> usable_commits() const;
  std::vector<std::string> all_commits() const;

  // The hub's list of files at `commit`, if it was recorded.
  std::optional<Listing> listing(const std::string& commit) const;
  // What the snapshot holds, without checksums.
  Listing present_files(const std::string& commit) const;

  void begin(const std::string& commit, const Listing& files) const;
  void link(const std::string& commit, const std::string& name, const RemoteFile& file) const;
  void set_main(const std::string& commit) const;

 private:
  Path folder_;
};

}  // namespace puna::hub
