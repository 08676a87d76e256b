#pragma once

#include <list>

#include "runtime/kv_cache/disk_cache.h"
#include "runtime/speculation/continuation_table.h"

namespace puna {

struct StoredTable {
  ContinuationTable table;
  std::optional<Digest> root;  // none for a table that one reply has to itself
  bool has_changed = false;    // since it was read or saved
};

// The tables of continuations of one model, within one limit in bytes. A table holds what replies
// have said, so it is shared exactly as prefixes are: by the root of their keys.
class ContinuationStore {
 public:
  // `disk` may be null, and must outlive it.
  ContinuationStore(uint64_t limit, int vocabulary, DiskCache* disk)
      : limit_(limit), vocabulary_(vocabulary), disk_(disk) {}
  ContinuationStore(const ContinuationStore&) = delete;
  ContinuationStore& operator=(const ContinuationStore&) = delete;
  ~ContinuationStore() { save_all(); }

  // A table stays in memory while it is held. With no root, it is a new one.
  std::shared_ptr<StoredTable> open(const std::optional<Digest>& root);
  // As ContinuationTable::learn. The table grows while there is room.
  void learn(StoredTable& stored, std::span<const Token> context,
             std::span<const Continuation> next, float weight);
  // Saves the tables that have changed, if that has not been done for a while.
  void save_if_due();

  uint64_t bytes() const;

 private:
  // Drops the tables that no reply holds and no later one should get.
  void drop_spent();
  // Evicts tables that no reply holds, the least recently opened first. Returns the free bytes.
  uint64_t make_room(uint64_t wanted);
  void save(StoredTable& stored) noexcept;
  void save_all();

  uint64_t limit_;
  int vocabulary_;
  DiskCache* disk_;
  std::list<std::shared_ptr<StoredTable>> tables_;  // the least recently opened first
  Clock::time_point last_saved_ = Clock::now();
};

}  // namespace puna
