#include "runtime/scheduler/continuation_store.h"

#include <utility>

namespace puna {
namespace {

constexpr double kSecondsBetweenSaves = 300;

bool is_idle(const std::shared_ptr<StoredTable>& stored) { return stored.use_count() == 1; }

}  // namespace

uint64_t ContinuationStore::bytes() const {
  uint64_t sum = 0;
  for (const auto& stored : tables_) sum += stored->table.bytes();
  return sum;
}

void ContinuationStore::drop_spent() {
  std::erase_if(tables_, [](const auto& stored) {
    return is_idle(stored) && (!stored->root || stored->table.is_cut());
  });
}

uint64_t ContinuationStore::make_room(uint64_t wanted) {
  drop_spent();
  uint64_t held = bytes();
  for (auto next = tables_.begin(); next != tables_.end() && held + wanted > limit_;) {
    const auto oldest = next++;
    if (!is_idle(*oldest)) continue;
    save(**oldest);
    held -= (*oldest)->table.bytes();
    tables_.erase(oldest);
  }
  return limit_ - std::min(held, limit_);
}

std::shared_ptr<StoredTable> ContinuationStore::open(const std::optional<Digest>& root) {
  drop_spent();
  const auto has_root = [&](const auto& stored) { return root && stored->root == root; };
  if (const auto found = std::ranges::find_if(tables_, has_root); found != tables_.end()) {
    tables_.splice(tables_.end(), tables_, found);
    return *found;
  }
  const auto saved = root && disk_ != nullptr ? disk_->read_table(*root) : std::vector<uint8_t>();
  const uint64_t wanted =
      std::min<uint64_t>(limit_ / 2, std::max(4 * saved.size(), ContinuationTable::kLeastBytes));
  auto table = ContinuationTable::parse(saved, vocabulary_, std::min(wanted, make_room(wanted)));
  return tables_.emplace_back(std::make_shared<StoredTable>(
      StoredTable{table ? std::move(*table) : ContinuationTable(), root}));
}

void ContinuationStore::learn(StoredTable& stored, std::span<const Token> context,
                              std::span<const Continuation> next, float weight) {
  ContinuationTable& table = stored.table;
  // One table may have half of the limit, so that it leaves room for others, and for its own copy.
  if (table.is_crowded() && 4 * table.bytes() <= limit_ &&
      make_room(table.bytes()) >= table.bytes()) {
    table.grow();
  }
  table.learn(context, next, weight);
  stored.has_changed = true;
}

void ContinuationStore::save(StoredTable& stored) noexcept {
  if (stored.table.is_cut()) return;  // its file holds more
  if (disk_ == nullptr || !stored.root || !std::exchange(stored.has_changed, false)) return;
  try {
    disk_->save_table(*stored.root, stored.table.serialise());
  } catch (const std::bad_alloc&) {
    // The disk keeps the table as it was, which only drafts less well.
  }
}

void ContinuationStore::save_all() {
  for (const auto& stored : tables_) save(*stored);
  last_saved_ = Clock::now();
}

void ContinuationStore::save_if_due() {
  if (seconds_since(last_saved_) >= kSecondsBetweenSaves) save_all();
}

}  // namespace puna
