#pragma once

#include <cstring>
#include <map>
#include <numeric>

#include "runtime/kv_cache/sequence.h"

namespace puna {

inline constexpr int kWindow = 100;
inline constexpr size_t kCellBytes = kPageCells * sizeof(uint32_t);
inline const StreamShape kFull = {kCellBytes};
inline const StreamShape kWindowed = {2 * kCellBytes, kWindow};
inline const StreamShape kSlot = {3 * kCellBytes, 0, true};

// Stands in for a back end. A cell, and the slot, hold a hash of all the tokens so far.
class FakeMemory final : public PageMemory {
 public:
  explicit FakeMemory(std::vector<StreamShape> streams, uint64_t limit = UINT64_MAX)
      : pool(std::move(streams), limit, *this) {}

  void copy_page(PageId from, PageId to) override { pages_[to] = pages_.at(from); }
  void read_page(PageId page, std::span<uint8_t> out) const override {
    std::memcpy(out.data(), pages_.at(page).data(), out.size());
  }
  void write_page(PageId page, std::span<const uint8_t> bytes) override {
    pages_[page].resize(bytes.size() / sizeof(uint32_t));
    std::memcpy(pages_[page].data(), bytes.data(), bytes.size());
  }
  void discard_page(PageId page) noexcept override { pages_.erase(page); }

  uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& [id, page] : pages_) total += page.size() * sizeof(uint32_t);
    return total;
  }

  void compute(Sequence& sequence, std::span<const Token> tokens) {
    const int first = sequence.size();
    sequence.append(tokens);
    const std::vector<uint32_t> hashes = hashes_of(sequence);
    for (size_t i = 0; i < pool.streams().size(); ++i) {
      const StreamShape& stream = pool.streams()[i];
      for (int cell = first; cell < sequence.size(); ++cell) {
        std::vector<uint32_t>& page =
            pages_[sequence.pages().tables()[i][stream.is_state ? 0 : cell / kPageCells]];
        page.resize(stream.page_bytes / sizeof(uint32_t));
        if (stream.is_state) {
          page[0] = mix(cell == 0 ? 0 : page[0], sequence.tokens()[cell]);
        } else {
          page[cell % kPageCells] = hashes[cell];
        }
      }
    }
  }

  // Whether all that the next token would read is the sequence's own.
  bool holds(const Sequence& sequence) const {
    const std::vector<uint32_t> hashes = hashes_of(sequence);
    for (size_t i = 0; i < pool.streams().size() && !hashes.empty(); ++i) {
      const StreamShape& stream = pool.streams()[i];
      const std::vector<PageId>& table = sequence.pages().tables()[i];
      if (stream.is_state && pages_.at(table[0])[0] != hashes.back()) return false;
      for (int cell = stream.window > 0 ? std::max(0, sequence.size() - kWindow + 1) : 0;
           cell < sequence.size() && !stream.is_state; ++cell) {
        const PageId page = table[cell / kPageCells];
        if (page == kNoPage || pages_.at(page)[cell % kPageCells] != hashes[cell]) return false;
      }
    }
    return true;
  }

  PagePool pool;

 private:
  static uint32_t mix(uint32_t before, Token token) { return before * 2654435761U + token + 1; }

  static std::vector<uint32_t> hashes_of(const Sequence& sequence) {
    std::vector<uint32_t> hashes;
    for (const Token token : sequence.tokens()) {
      hashes.push_back(mix(hashes.empty() ? 0 : hashes.back(), token));
    }
    return hashes;
  }

  std::map<PageId, std::vector<uint32_t>> pages_;
};

}  // namespace puna
