#include "runtime/kv_cache/sequence.h"

#include <random>

#include "kv_cache/fake_memory.h"
#include "support/testing.h"

namespace puna {
namespace {

void grow(FakeMemory& memory, Sequence& sequence, int count, Token token) {
  memory.compute(sequence, std::vector<Token>(count, token));
  sequence.slide_windows();
}

void grow_copy_and_rewind_at_random(const std::vector<StreamShape>& streams) {
  FakeMemory memory(streams);
  PagePool& pool = memory.pool;
  std::vector<Sequence> sequences(4, Sequence(pool));
  std::mt19937 random(1);
  for (Token round = 0; round < 1000; ++round) {
    Sequence& chosen = sequences[random() % sequences.size()];
    const auto action = random() % 7;
    if (action == 0) {
      chosen = sequences[random() % sequences.size()];
    } else if (action == 1) {
      const int wanted = int(random() % (chosen.size() + 1));
      chosen.rewind(wanted);
      ASSERT_TRUE(chosen.size() == wanted ||
                  (chosen.size() == 0 && chosen.pages().drops_history()));
    } else {
      const int count = 1 + int(random() % 90);
      std::vector<size_t> demand(streams.size());
      chosen.pages().add_demand(count, count, demand);
      const uint64_t promised = pool.held_bytes() + pool.bytes_of(demand);
      memory.compute(chosen, std::vector<Token>(count, round));
      ASSERT_LE(pool.held_bytes(), promised);
      chosen.slide_windows();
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
  FakeMemory memory({kWindowed}, peak_pages(kWindowed, 10000, 50) * kWindowed.page_bytes);
  Sequence sequence(memory.pool);
  while (sequence.size() < 10000) grow(memory, sequence, 50, 1);
  EXPECT_LE(memory.pool.held_bytes(), 4 * kWindowed.page_bytes);
  sequence.rewind(9950);
  EXPECT_EQ(sequence.size(), 9950);
  sequence.rewind(5000);
  EXPECT_EQ(sequence.size(), 0);
}

TEST(PagePool, OneStreamsFreePagesMakeRoomForAnothers) {
  FakeMemory memory({kFull, kSlot}, 12 * kCellBytes);
  Sequence long_one(memory.pool);
  grow(memory, long_one, 9 * kPageCells, 1);
  long_one.rewind(0);
  std::vector<Sequence> short_ones(3, Sequence(memory.pool));
  for (Sequence& sequence : short_ones) grow(memory, sequence, 1, 2);
  EXPECT_EQ(memory.bytes(), 12 * kCellBytes);
}

}  // namespace
}  // namespace puna
