#include "cache/sequence.h"

#include <array>
#include <map>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace puna {
namespace {

constexpr int kWindow = 100;
const StreamShape kFull = {1};
const StreamShape kWindowed = {10, kWindow};
const StreamShape kSlot = {100, 0, true};

// Stands in for a back end: it writes each token to its cell, and adds it to the slot.
class Memory {
 public:
  explicit Memory(const PagePool& pool) : streams_(pool.streams()) {}

  void compute(Sequence& sequence, int count, Token token) {
    const int first = sequence.size();
    sequence.append(std::vector<Token>(count, token),
                    [&](PageId from, PageId to) { pages_[to] = pages_[from]; });
    for (size_t i = 0; i < streams_.size(); ++i) {
      const std::vector<PageId>& table = sequence.pages().tables()[i];
      if (streams_[i].is_slot) {
        pages_[table[0]][0] = (first == 0 ? 0 : pages_[table[0]][0]) + count * token;
        continue;
      }
      for (int cell = first; cell < first + count; ++cell) {
        pages_[table[cell / kPageCells]][cell % kPageCells] = token;
      }
    }
    sequence.slide_windows();
  }

  // Whether all that the next token would read is the sequence's own.
  bool holds(const Sequence& sequence) {
    const auto tokens = sequence.tokens();
    for (size_t i = 0; i < streams_.size() && !tokens.empty(); ++i) {
      const std::vector<PageId>& table = sequence.pages().tables()[i];
      if (streams_[i].is_slot) {
        if (pages_[table[0]][0] != std::accumulate(tokens.begin(), tokens.end(), 0)) return false;
        continue;
      }
      for (int cell = streams_[i].window > 0 ? std::max(0, sequence.size() - kWindow + 1) : 0;
           cell < sequence.size(); ++cell) {
        const PageId page = table[cell / kPageCells];
        if (page == kNoPage || pages_[page][cell % kPageCells] != tokens[cell]) return false;
      }
    }
    return true;
  }

 private:
  std::span<const StreamShape> streams_;
  std::map<PageId, std::array<Token, kPageCells>> pages_;
};

void grow_copy_and_rewind_at_random(const std::vector<StreamShape>& streams) {
  PagePool pool(streams, UINT64_MAX);
  Memory memory(pool);
  std::vector<Sequence> sequences(4, Sequence(pool));
  std::mt19937 random(1);
  for (Token round = 0; round < 1000; ++round) {
    Sequence& chosen = sequences[random() % sequences.size()];
    const auto action = random() % 8;
    if (action == 0) {
      chosen = sequences[random() % sequences.size()];
    } else if (action == 1) {
      chosen.save_checkpoint();
    } else if (action == 2) {
      const int wanted = int(random() % (chosen.size() + 1));
      chosen.rewind(wanted);
      ASSERT_TRUE(chosen.size() == wanted || (chosen.size() < wanted && chosen.pages().forgets()));
    } else {
      const int count = 1 + int(random() % 90);
      std::vector<size_t> demand(streams.size());
      chosen.pages().add_demand(count, count, demand);
      const uint64_t promised = pool.bytes_with(demand);
      memory.compute(chosen, count, round);
      ASSERT_LE(pool.bytes_with(std::vector<size_t>(streams.size())), promised);
    }
    for (const Sequence& sequence : sequences) ASSERT_TRUE(memory.holds(sequence)) << round;
  }
  sequences.clear();
  EXPECT_EQ(pool.held_bytes(), 0);
}

TEST(Sequence, PagesAlwaysHoldItsOwnTokens) {
  grow_copy_and_rewind_at_random({kFull});
  grow_copy_and_rewind_at_random({kWindowed, kFull});
  grow_copy_and_rewind_at_random({kFull, kSlot, kWindowed});
}

TEST(Sequence, AWindowFreesThePagesBehindIt) {
  PagePool pool({kWindowed}, peak_pages(kWindowed, 10000, 50) * kWindowed.page_bytes);
  Memory memory(pool);
  Sequence sequence(pool);
  while (sequence.size() < 10000) memory.compute(sequence, 50, 1);
  EXPECT_LE(pool.held_bytes(), 4 * kWindowed.page_bytes);
  sequence.rewind(9950);
  EXPECT_EQ(sequence.size(), 9950);
  sequence.rewind(5000);
  EXPECT_EQ(sequence.size(), 0);
}

TEST(Sequence, RecurrentStateGoesBackToItsNearestCheckpoint) {
  PagePool pool({kSlot}, UINT64_MAX);
  Memory memory(pool);
  Sequence sequence(pool);
  for (int i = 0; i < 3; ++i) {
    memory.compute(sequence, 10, 1);
    sequence.save_checkpoint();
  }
  for (const auto& [wanted, reached] : {std::pair{30, 30}, {29, 20}, {20, 20}, {15, 10}, {9, 0}}) {
    sequence.rewind(wanted);
    EXPECT_EQ(sequence.size(), reached);
  }
}

}  // namespace
}  // namespace puna
