#pragma once

#include <list>

#include "runtime/context/context.h"
#include "runtime/kv_cache/prefix_cache.h"
#include "runtime/scheduler/job.h"

namespace puna {

struct SharingOptions {
  bool is_on = true;
  // How much may stay in the pool for later requests, beside one sequence of the longest size yet.
  uint64_t kept_bytes = 0;
  DiskCache* disk = nullptr;
  Digest fingerprint = {};  // of the model and its settings, for the disk
};

// Decides where a job starts from, and what the cache gets of its work.
class PrefixSharing {
 public:
  PrefixSharing(Context& context, const Tokenizer& tokenizer, const SharingOptions& options);

  struct Start {
    Prefix prefix;
    PrefixCache::Match match;
  };
  // Empty while a running job is about to compute more of what this one needs.
  std::optional<Start> find_start(Job& job, std::list<Job>& running);
  // Chooses where a job that has just started will keep its recurrent state.
  void add_marks(Job& job, const Start& start) const;

  // After each step, keeps what has become worth keeping.
  void keep_progress(Job& job);
  void keep_all(Job& job) { keep(job, true); }
  void trim();

  PrefixCache& cache() { return cache_; }

 private:
  void keep(Job& job, bool to_end);

  Context& context_;
  const Tokenizer& tokenizer_;
  SharingOptions options_;
  bool has_slot_;
  int longest_ = 0;
  PrefixCache cache_;
};

}  // namespace puna
