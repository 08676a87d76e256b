#include "weights/hub/hub.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"
#include "weights/hub/blob.h"
#include "weights/hub/names.h"
#include "weights/hub/quantized.h"
#include "weights/hub/remote.h"
#include "weights/hub/removal.h"
#include "weights/hub/repo_cache.h"
#include "weights/hub/selection.h"
#include "weights/hub/settings.h"

namespace puna::hub {
namespace {

constexpr uint64_t kSlowToCheckBytes = uint64_t{1} << 30;
constexpr const char* kNotAsked =
    "HF_HUB_OFFLINE is set, so the hub was not asked for a newer revision";

Name checked_name(std::string_view text) {
  const std::optional<Name> name = parse_name(text);
  if (!name) fail("{} is not a model name of the form owner/repo[:TYPE]", quote(text));
  return *name;
}

Path entry_path(const Path& snapshot, const Selection& selection) {
  return selection.entry.empty() ? snapshot : snapshot / selection.entry;
}

struct Copy {
  Path path;
  uint64_t bytes = 0;
  std::string commit;
  bool known_whole = false;  // without the hub's listing, an optional file may be missing unnoticed
};

std::optional<Copy> find_in(const RepoCache& cache, const std::string& commit, const Name& name,
                            Need need) {
  const Path snapshot = cache.snapshot(commit);
  const Listing present = cache.present_files(commit);
  const std::optional<Listing> recorded = cache.listing(commit);
  const Listing& listing = recorded ? *recorded : present;
  Selection selection;
  try {
    selection =
        select_files(name, need, listing, [&](const std::string& file) { return snapshot / file; });
  } catch (const Error&) {
    return std::nullopt;  // the hub may have the model; if not, the download gives this error
  }
  Copy copy{entry_path(snapshot, selection), 0, commit, recorded || !selection.entry.empty()};
  for (const std::string& file : selection.files) {
    if (!present.contains(file) || present.at(file).size != listing.at(file).size) {
      return std::nullopt;
    }
    copy.bytes += present.at(file).size;
  }
  return copy;
}

std::optional<Copy> find_copy(const RepoCache& cache, const Name& name, Need need) {
  for (const std::string& commit : cache.usable_commits()) {
    if (auto copy = find_in(cache, commit, name, need)) return copy;
  }
  return std::nullopt;
}

void check_type(const Name& name, const Quantizing& quantizing) {
  if (name.type.empty()) return;
  with_context(name.repo + " has no GGUF model, and cannot be quantized to that",
               [&] { quantizing.check_type(name.type); });
}

// The newest revision of one model, on its way into the cache.
class Download {
 public:
  Download(const Name& name, const Events& events)
      : name_(name),
        events_(events),
        cache_(cache_root(), name.repo),
        remote_(name.repo, events),
        commit_(remote_.newest_commit()),
        listing_(remote_.files(commit_)) {}

  Path run(Need need, const Quantizing& quantizing) {
    if (gguf_models(listing_).empty()) check_type(name_, quantizing);
    const Selection selection = select_files(name_, need, listing_, [&](const std::string& file) {
      fetch_all({file});
      return cache_.snapshot(commit_) / file;
    });
    fetch_all(selection.files);
    cache_.set_main(commit_);  // last, so that an interruption leaves the old revision in use
    return entry_path(cache_.snapshot(commit_), selection);
  }

 private:
  void fetch_all(const std::vector<std::string>& files) {
    for (const std::string& file : files) remote_.check_checksum(file, listing_.at(file));
    cache_.begin(commit_, listing_);
    check_room(files);
    for (const std::string& file : files) fetch(file, listing_.at(file));
  }

  void check_room(const std::vector<std::string>& files) const {
    double needed = 0;
    for (const std::string& name : files) {
      const RemoteFile& file = listing_.at(name);
      uint64_t held = 0;
      for (const Path& path :
           {cache_.partial(file), cache_.blob(file), cache_.snapshot(commit_) / name}) {
        std::error_code missing;
        if (const uint64_t size = file_size(path, missing); !missing) held = std::max(held, size);
      }
      needed += static_cast<double>(file.size - std::min(held, file.size));
    }
    const std::filesystem::space_info disk = space(cache_.folder() / "blobs");
    // Some network file systems report no size at all.
    if (const auto room = static_cast<double>(disk.available); disk.capacity > 0 && needed > room) {
      fail(
          "{} needs {:.0f} MB more, and {} has {:.0f} MB free; make room, or set HF_HOME to "
          "another disk",
          name_.text(), needed / 1e6, cache_.folder().parent_path().string(), room / 1e6);
    }
  }

  void fetch(const std::string& name, const RemoteFile& file) {
    const FileLock lock(
        cache_.lock(file),
        [&] {
          notify(events_, fmt::format("waiting for another process that is downloading {}", name));
        },
        events_.heartbeat);
    const Path blob = cache_.blob(file);
    if (file.size >= kSlowToCheckBytes && exists(blob)) notify(events_, "checking " + name);
    if (has_contents(cache_.snapshot(commit_) / name, file)) return;
    if (!has_contents(blob, file)) {
      if (std::filesystem::remove(blob)) {
        notify(events_, fmt::format("the cached {} is damaged; downloading it again", name));
      }
      PartialFile partial(cache_.partial(file));
      remote_.download(commit_, name, file, partial);
      partial.finish_as(blob);
    }
    cache_.link(commit_, name, file);
  }

  const Name& name_;
  const Events& events_;
  RepoCache cache_;
  Remote remote_;
  std::string commit_;
  Listing listing_;
};

// Gets the model as the hub publishes it, from the cache if possible.
Path obtain_published(const Name& name, Need need, bool newest, const Quantizing& quantizing,
                      const Events& events) {
  const RepoCache cache(cache_root(), name.repo);
  const bool offline = is_offline();
  const std::optional<Copy> copy = newest && !offline ? std::nullopt : find_copy(cache, name, need);
  if (!copy) {
    if (!offline) return Download(name, events).run(need, quantizing);
    fail(
        "{} is not in the cache, or not all of it, and HF_HUB_OFFLINE is set; unset it to download",
        name.text());
  }

  if (!copy->known_whole) {
    std::optional<Download> download;
    std::string reason = "HF_HUB_OFFLINE is set";
    try {
      if (!offline) download.emplace(name, events);
    } catch (const Error& error) {
      reason = error.what();
    }
    if (download) return download->run(need, quantizing);
    notify(events, fmt::format("using the cached {} without checking that it has every file: {}",
                               name.repo, reason));
  } else if (newest) {
    notify(events, kNotAsked);
  } else if (copy->commit != cache.main_commit()) {
    notify(events,
           fmt::format("using the cached revision {:.7} of {}; `puna pull {}` gets the newest",
                       copy->commit, name.repo, name.text()));
  }
  return copy->path;
}

// The quantized copy of the revision in use or, if no whole revision is cached, the newest copy.
std::optional<Path> find_quantized(const Name& name) {
  if (name.type.empty()) return std::nullopt;
  const QuantizedCopies copies(name.repo);
  const RepoCache cache(cache_root(), name.repo);
  const std::optional<Copy> source = find_copy(cache, name, Need::everything);
  if (!source) return copies.find_newest(name.type);
  return is_directory(source->path) ? copies.find(name.type, source->commit) : std::nullopt;
}

Path obtain(const Name& name, Need need, bool newest, const Quantizing& quantizing,
            const Events& events) {
  if (const std::optional<Path> kept = find_quantized(name);
      kept && (!newest || (is_offline() && quantizing.is_whole(*kept)))) {
    if (newest) notify(events, kNotAsked);
    return *kept;
  }
  Path published = obtain_published(name, need, newest, quantizing, events);
  if (name.type.empty() || !is_directory(published)) return published;
  check_type(name, quantizing);
  if (need == Need::tokenizer) return published;
  return QuantizedCopies(name.repo).make(name.type, published, newest, quantizing, events);
}

// Lists quantized copies, those of older revisions too, since they take up room.
void list_quantized(const std::string& repo, std::vector<LocalModel>& models) {
  const QuantizedCopies copies(repo);
  for (const std::string& type : copies.types()) {
    const Name name{repo, type};
    std::optional<Path> path = find_quantized(name);
    if (!path) path = copies.find_newest(type);
    if (path && std::ranges::count(models, name.text(), &LocalModel::name) == 0) {
      models.push_back({name.text(), file_size(*path), *path});
    }
  }
}

void list_repo(const RepoCache& cache, const std::string& repo, std::vector<LocalModel>& models) {
  std::set<std::string> types = {""};
  for (const std::string& commit : cache.usable_commits()) {
    const Listing present = cache.present_files(commit);
    for (const GgufModel& model : gguf_models(cache.listing(commit).value_or(present))) {
      if (present.contains(model.files()[0])) types.insert(model.label);
    }
  }
  for (const std::string& type : types) {
    const Name name{repo, type};
    const std::optional<Copy> copy = find_copy(cache, name, Need::everything);
    // The default GGUF file is listed under its type.
    if (copy && type.empty() == is_directory(copy->path)) {
      models.push_back({name.text(), copy->bytes, copy->path});
    }
  }
}

}  // namespace

bool is_name(std::string_view text) { return parse_name(text).has_value(); }

Path resolve(std::string_view name, Need need, const Quantizing& quantizing, const Events& events) {
  return using_cache("HF_HOME", [&] {
    return obtain(checked_name(name), need, /*newest=*/false, quantizing, events);
  });
}

Path locate(const std::string& model, Need need, const Quantizing& quantizing,
            const Events& events) {
  std::error_code error;
  const Path path = model;
  if (is_present(path)) return path;
  const bool is_mistyped_file =
      path.extension() == ".gguf" && is_directory(path.parent_path(), error);
  if (is_mistyped_file || !is_name(model)) {
    fail("cannot find {}: give a GGUF file, a Hugging Face folder, or owner/repo[:TYPE] on the hub",
         model.empty() ? "''" : model);
  }
  return resolve(model, need, quantizing, events);
}

Path pull(std::string_view name, const Quantizing& quantizing, const Events& events) {
  return using_cache("HF_HOME", [&] {
    return obtain(checked_name(name), Need::everything, /*newest=*/true, quantizing, events);
  });
}

std::vector<LocalModel> list() {
  return using_cache("HF_HOME", [] {
    const Path root = cache_root();
    std::vector<LocalModel> models;
    for (const std::string& repo : cached_repos(root)) list_repo({root, repo}, repo, models);
    for (const std::string& repo : QuantizedCopies::repos()) list_quantized(repo, models);
    std::ranges::sort(models, {}, &LocalModel::name);
    return models;
  });
}

uint64_t remove(std::string_view name) {
  const Name model = checked_name(name);
  const auto published = using_cache("HF_HOME", [&] { return remove_model(cache_root(), model); });
  const auto quantized = QuantizedCopies(model.repo).remove(model.type);
  if (!published && !quantized) {
    fail("{} is not in the cache; `puna list` shows what is", name);
  }
  return published.value_or(0) + quantized.value_or(0);
}

}  // namespace puna::hub
