#include "runtime/kv_cache/prefix_cache.h"

#include "base/numbers.h"

namespace puna {

Prefix::Prefix(const Digest& root, std::span<const Token> tokens)
    : tokens_(tokens), digests_{root} {
  for (size_t at = 0; at + kPageCells < tokens.size(); at += kPageCells) {
    digests_.push_back(digest_of(tokens.subspan(at, kPageCells), digests_.back()));
  }
}

PrefixCache::PrefixCache(PagePool& pool, DiskCache* disk) : pool_(pool), disk_(disk) {}

PrefixCache::~PrefixCache() {
  while (!pages_.oldest_first().empty()) {
    forget(*pages_.find(*pages_.oldest_first().begin()->second));
  }
}

// The key of one page of the prefix, cut to its first `cells` tokens.
PageKey PrefixCache::key(const Prefix& prefix, size_t stream, size_t page, int cells) const {
  const auto rest = prefix.tokens().first(cells).subspan(page * kPageCells);
  const auto own = rest.first(std::min<size_t>(rest.size(), kPageCells));
  return {prefix.before(page), int(stream), pool_.streams()[stream].is_state,
          std::vector<Token>(own.begin(), own.end())};
}

int PrefixCache::reach(const PageKey& wanted) const {
  const int in_pool = pages_.reach(wanted);
  return disk_ == nullptr || in_pool == std::ssize(wanted.tokens)
             ? in_pool
             : std::max(in_pool, disk_->reach(wanted));
}

PrefixCache::Match PrefixCache::match(const Prefix& prefix) const {
  const std::span<const StreamShape> streams = pool_.streams();
  const int size = int(prefix.tokens().size());
  Match best;
  // For each stream, where the unbroken run of whole pages before this one begins.
  std::vector<size_t> run_starts(streams.size());
  bool may_go_on = true;
  for (size_t page = 0; may_go_on && int(page) * kPageCells < size; ++page) {
    const int start = int(page) * kPageCells;
    int end = std::min(size, start + kPageCells);
    const std::vector<size_t> earlier_runs = run_starts;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].is_state) continue;
      const int cells = reach(key(prefix, i, page, size));
      end = std::min(end, start + cells);
      if (cells < kPageCells) run_starts[i] = page + 1;
      if (cells < kPageCells && streams[i].window == 0) may_go_on = false;
    }
    if (end == start) continue;
    if (std::ranges::count(streams, false, &StreamShape::is_state) > 0) best.attended = end;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].is_state) end = start + reach(key(prefix, i, page, end));
    }
    bool sees_all = end > start;
    for (size_t i = 0; i < streams.size(); ++i) {
      sees_all = sees_all && earlier_runs[i] <= first_visible_page(streams[i], end);
    }
    if (sees_all) best.cells = end;
  }
  return best;
}

// Lists the pages of the first `cells` tokens, earliest first, since each needs those before it.
// With `only_visible`, it leaves out those behind a sliding window.
std::vector<PrefixCache::Place> PrefixCache::places(const Prefix& prefix, int cells,
                                                    bool only_visible) const {
  const std::span<const StreamShape> streams = pool_.streams();
  const size_t pages = divide_up(cells, kPageCells);
  std::vector<Place> all;
  for (size_t page = 0; page < pages; ++page) {
    for (size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].is_state ? page + 1 == pages
                              : !only_visible || page >= first_visible_page(streams[i], cells)) {
        all.push_back({i, streams[i].is_state ? 0 : page, key(prefix, i, page, cells)});
      }
    }
  }
  return all;
}

uint64_t PrefixCache::busy_bytes(const Prefix& prefix, int cells) {
  uint64_t bytes = 0;
  for (const Place& place : places(prefix, cells / kPageCells * kPageCells, true)) {
    const StreamShape& stream = pool_.streams()[place.stream];
    const auto* item = stream.is_state || stream.window > 0 ? nullptr : pages_.covering(place.key);
    if (item != nullptr && pool_.is_busy(item->second.value)) bytes += stream.page_bytes;
  }
  return bytes;
}

bool PrefixCache::fetch(const Prefix& prefix, int cells, double seconds) {
  const Clock::time_point start = Clock::now();
  const std::vector<Place> needed = places(prefix, cells, true);
  time_ += needed.size();
  std::vector<size_t> missing;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (auto* item = pages_.covering(needed[i].key)) {
      pages_.touch(*item, time_ - i);
    } else {
      missing.push_back(i);
    }
  }
  std::vector<uint8_t> bytes;
  for (const size_t i : missing) {
    if (i != missing[0] && seconds_since(start) > seconds) return false;
    bytes.resize(pool_.streams()[needed[i].stream].page_bytes);
    std::optional<PageKey> stored = disk_->read(needed[i].key, bytes);
    if (!stored) return false;
    evict_until([&] { return pool_.held_bytes() + bytes.size() <= pool_.limit(); });
    const PageId page = pool_.take(needed[i].stream, PagePool::kCache);
    try {
      pool_.memory().write_page(page, bytes);
    } catch (...) {
      pool_.release(page, PagePool::kCache);
      throw;
    }
    keep(std::move(*stored), page, time_ - i);
  }
  return std::ranges::all_of(needed,
                             [&](const Place& place) { return pages_.covering(place.key); });
}

Sequence PrefixCache::resume(const Prefix& prefix, int cells) {
  std::vector<std::vector<PageId>> tables;
  for (const StreamShape& stream : pool_.streams()) {
    tables.emplace_back(pages_for(stream, cells), kNoPage);
  }
  for (const Place& place : places(prefix, cells, true)) {
    tables[place.stream][place.page] = pages_.covering(place.key)->second.value;
  }
  return {prefix.tokens().first(cells), PageTables(pool_, cells, std::move(tables))};
}

void PrefixCache::add(const Digest& root, const Sequence& sequence, bool to_end) {
  const int cells = to_end ? sequence.size() : sequence.size() / kPageCells * kPageCells;
  std::vector<Place> all = places(Prefix(root, sequence.tokens()), cells, false);
  time_ += all.size();
  std::vector<DiskCache::Page> held;
  for (Place& place : all) {
    const PageId page = sequence.pages().tables()[place.stream][place.page];
    if (page == kNoPage || (place.key.is_state && !to_end)) continue;
    if (auto* item = pages_.covering(place.key)) {
      pages_.touch(*item, time_ - held.size());
    } else {
      pool_.share(page, PagePool::kCache);
      keep(place.key, page, time_ - held.size());
    }
    held.push_back({std::move(place.key), page, pool_.streams()[place.stream].page_bytes});
  }
  if (disk_ != nullptr) disk_->save(held, pool_.memory());
}

void PrefixCache::keep(PageKey key, PageId page, uint64_t time) {
  if (auto* shorter = pages_.superseded_by(key)) forget(*shorter);
  pages_.add(std::move(key), page, time);
}

void PrefixCache::forget(PageIndex<PageId>::Item& item) {
  pool_.release(item.second.value, PagePool::kCache);
  pages_.erase(item);
}

bool PrefixCache::evict_until(const std::function<bool()>& is_enough) {
  // Evicting a page that a sequence holds frees nothing, though it may spare the sequence a
  // copy-on-write, so such pages go last. Within a prompt, later pages go before earlier ones.
  for (const bool even_if_busy : {false, true}) {
    for (auto age = pages_.oldest_first().begin(); age != pages_.oldest_first().end();) {
      if (is_enough()) return true;
      auto& item = *pages_.find(*(age++)->second);
      if (even_if_busy || !pool_.is_busy(item.second.value)) forget(item);
    }
  }
  return is_enough();
}

}  // namespace puna
