#pragma once

// A repo's files at one commit, and the JSON documents that name files.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/files.h"

namespace puna::hub {

struct RemoteFile {
  uint64_t size = 0;
  std::string checksum;  // SHA-256 for a file in LFS, else git's SHA-1; it names the blob
};

// Names and checksums are as the hub gave them: check one before it becomes a path.
using Listing = std::map<std::string, RemoteFile>;

// These parse the hub's answers to /api/models/REPO/revision/REV and /api/models/REPO/tree/REV.
std::string parse_commit(std::string_view answer);
void add_tree_page(std::string_view answer, Listing& listing);

// The format of huggingface_hub's trees/COMMIT.json. A missing or damaged file gives nothing.
std::optional<Listing> read_listing(const Path& path);
void write_listing(const Path& path, const Listing& listing);

// The shards that a model.safetensors.index.json names.
std::set<std::string> read_shard_names(const Path& index);

}  // namespace puna::hub
