#include "cache/sequence.h"

#include <array>
#include <memory>
#include <random>

#include "support/testing.h"

namespace puna {
namespace {

// Random growth, copies and cuts, with each token written to its cell as a back end would.
TEST(Sequence, PagesAlwaysHoldItsOwnTokens) {
  PagePool pool(12);
  std::vector<std::array<Token, kPageCells>> memory(pool.capacity());
  std::array<std::unique_ptr<Sequence>, 4> sequences;
  for (auto& sequence : sequences) sequence = std::make_unique<Sequence>(pool);
  std::mt19937 random(1);
  int copies = 0;
  for (Token round = 0; round < 3000; ++round) {
    auto& chosen = sequences[random() % sequences.size()];
    const int count = 1 + int(random() % 90);
    if (round % 5 == 0) {
      chosen = std::make_unique<Sequence>(*sequences[random() % sequences.size()]);
    } else if (round % 5 == 1 || chosen->pages_to_grow(count) > pool.available()) {
      chosen->truncate(int(random() % (chosen->size() + 1)));
    } else {
      const size_t expected_available = pool.available() - chosen->pages_to_grow(count);
      chosen->make_room(count, [&](PageId from, PageId to) {
        memory[to] = memory[from];
        ++copies;
      });
      ASSERT_EQ(pool.available(), expected_available);
      for (int i = chosen->size(); i < chosen->size() + count; ++i)
        memory[chosen->pages()[i / kPageCells]][i % kPageCells] = round;
      chosen->append(std::vector<Token>(count, round));
    }
    for (const auto& sequence : sequences) {
      for (int i = 0; i < sequence->size(); ++i) {
        ASSERT_EQ(memory[sequence->pages()[i / kPageCells]][i % kPageCells], sequence->tokens()[i]);
      }
    }
  }
  EXPECT_GT(copies, 50);
  for (auto& sequence : sequences) sequence.reset();
  EXPECT_EQ(pool.available(), pool.capacity());
}

}  // namespace
}  // namespace puna
