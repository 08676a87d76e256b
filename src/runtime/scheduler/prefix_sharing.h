#pragma once

#include <list>

#include "runtime/context/context.h"
#include "runtime/kv_cache/prefix_cache.h"
#include "runtime/scheduler/job.h"

namespace puna {

struct SharingOptions {
  bool is_on = true;
  // How much of the KV cache may hold prefixes for later requests, plus the longest sequence so
  // far.
  uint64_t kept_bytes = 0;
  DiskCache* disk = nullptr;
  Digest fingerprint = {};  // the digest of the model and its settings, for the disk cache

  // Computes it, if the disk cache will be used. The context must be unused.
  void add_fingerprint(const Checkpoint& checkpoint, Context& context);
};

// The policy for prefix caching: which cached prefix a job starts from, and which of its pages the
// prefix cache keeps.
class PrefixSharing {
 public:
  PrefixSharing(Context& context, const Tokenizer& tokenizer, const SharingOptions& options);

  struct Start {
    Prefix prefix;
    PrefixCache::Match match;
  };
  // The job's longest cached prefix. None if it should wait for a running job to compute more of
  // it.
  std::optional<Start> find_start(Job& job, std::list<Job>& running);
  // Chooses the lengths at which a new job's recurrent state will be cached.
  void plan_snapshots(Job& job, const Start& start) const;

  // Called after each step: caches the pages that have filled, and a snapshot that is due.
  void keep_progress(Job& job);
  void keep_all(Job& job) { keep(job, true); }
  // Evicts prefixes down to `kept_bytes`.
  void trim();

  const SharingOptions& options() const { return options_; }
  PrefixCache& cache() { return cache_; }

 private:
  void keep(Job& job, bool to_end);

  Context& context_;
  const Tokenizer& tokenizer_;
  SharingOptions options_;
  bool is_recurrent_;
  int longest_ = 0;
  PrefixCache cache_;
};

}  // namespace puna
