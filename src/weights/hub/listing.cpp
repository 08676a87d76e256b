#include "weights/hub/listing.h"

#include "base/error.h"
#include "base/json.h"
#include "weights/hub/names.h"

namespace puna::hub {
namespace {

constexpr int kListingVersion = 1;

// Null when `object` lacks the key, or is no object.
const Json& field(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

Json parse_answer(std::string_view answer) {
  try {
    return parse_json(answer, "");
  } catch (const Error&) {
    fail("the hub's answer is not JSON; check HF_ENDPOINT, and any proxy or sign-in page between");
  }
}

}  // namespace

std::string parse_commit(std::string_view answer) {
  std::string commit = text_of(field(parse_answer(answer), "sha"));
  if (!is_commit(commit)) fail("the hub gave {} as a commit id; check HF_ENDPOINT", quote(commit));
  return commit;
}

void add_tree_page(std::string_view answer, Listing& listing) {
  const Json page = parse_answer(answer);
  if (!page.is_array()) fail("the hub's list of files is not a list; check HF_ENDPOINT");
  for (const Json& entry : page) {
    if (text_of(field(entry, "type")) != "file") continue;
    const std::string name = text_of(field(entry, "path"));
    const Json& stored = field(entry, "lfs").is_object() ? field(entry, "lfs") : entry;
    const Json& size = field(stored, "size");
    if (!size.is_number_unsigned()) {
      fail("the hub gave no size for {}; check HF_ENDPOINT", quote(name));
    }
    listing[name] = {size.get<uint64_t>(), text_of(field(stored, "oid"))};
  }
}

std::optional<Listing> read_listing(const Path& path) {
  Json saved;
  try {
    saved = read_json_object(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  const Json& files = field(saved, "files");
  if (field(saved, "format_version") != kListingVersion || !files.is_object()) return std::nullopt;
  Listing listing;
  for (const auto& [name, entry] : files.items()) {
    const Json& size = field(entry, "size");
    if (!size.is_number_unsigned()) return std::nullopt;
    const char* checksum = field(entry, "lfs_sha256").is_string() ? "lfs_sha256" : "blob_id";
    listing[name] = {size.get<uint64_t>(), text_of(field(entry, checksum))};
  }
  return listing;
}

void write_listing(const Path& path, const Listing& listing) {
  Json files = Json::object();
  for (const auto& [name, file] : listing) {
    const char* checksum = is_sha256(file.checksum) ? "lfs_sha256" : "blob_id";
    files[name] = {{"size", file.size}, {checksum, file.checksum}};
  }
  write_file(path, Json{{"format_version", kListingVersion}, {"files", std::move(files)}}.dump());
}

std::set<std::string> read_shard_names(const Path& index) {
  const Json json = read_json_object(index);
  const Json& weights = field(json, "weight_map");
  if (!weights.is_object() || weights.empty()) fail("{} has no weight_map", index.string());
  std::set<std::string> shards;
  for (const Json& shard : weights) shards.insert(text_of(shard));
  return shards;
}

}  // namespace puna::hub
