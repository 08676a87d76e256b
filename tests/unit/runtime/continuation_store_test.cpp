#include "runtime/scheduler/continuation_store.h"

#include <sys/resource.h>

#include <csignal>
#include <future>

#include "support/testing.h"

namespace puna {
namespace {

constexpr int kWords = 1 << 20;
constexpr std::array<Token, 4> kContext = {5, 6, 7, 8};

void teach(ContinuationStore& store, StoredTable& stored, int contexts) {
  for (Token i = 0; i < contexts; ++i)
    store.learn(stored, std::array{i, i, i, i}, std::vector<Continuation>{{i + 1, 1}}, 1);
}

bool knows(ContinuationStore& store, const std::optional<Digest>& root) {
  return !store.open(root)->table.predict(kContext).empty();
}

DiskCache disk_in(const TemporaryFolder& folder, uint64_t limit = 1 << 30) {
  return {folder.path(), limit, [](std::string_view problem) { FAIL() << problem; }};
}

TEST(ContinuationStore, AllTablesStayWithinTheLimitAndTheOldestGoesFirst) {
  ContinuationStore store(1 << 20, kWords, nullptr);
  const auto held = store.open(Digest{0});
  teach(store, *held, 1);
  for (uint64_t owner = 1; owner <= 5; ++owner) {
    teach(store, *store.open(Digest{owner}), 5000);
    EXPECT_LE(store.bytes(), 1 << 20);
  }
  EXPECT_TRUE(knows(store, Digest{0}));
  EXPECT_TRUE(knows(store, Digest{5}));
  EXPECT_FALSE(knows(store, Digest{1}));
}

TEST(ContinuationStore, OnlyATableWithARootIsSavedAndOnlyThatRootReadsIt) {
  const TemporaryFolder folder;
  for (const int contexts : {1, 50}) {
    DiskCache disk = disk_in(folder);
    ContinuationStore store(1 << 20, kWords, &disk);
    EXPECT_EQ(knows(store, Digest{1}), contexts > 1);
    EXPECT_FALSE(knows(store, Digest{2}));
    EXPECT_FALSE(knows(store, std::nullopt));
    teach(store, *store.open(Digest{1}), contexts);
    teach(store, *store.open(std::nullopt), contexts);
  }
  const std::vector<Path> files(std::filesystem::directory_iterator(folder.path() / "prefixes-1"),
                                {});
  ASSERT_EQ(files.size(), 1);
  EXPECT_GT(file_size(files[0]), 50 * 4 * 64);

  std::fstream(files[0]).seekp(1000).put('x');
  DiskCache disk = disk_in(folder);
  ContinuationStore store(1 << 20, kWords, &disk);
  EXPECT_FALSE(knows(store, Digest{1}));
}

TEST(ContinuationStore, ATableThatWasReadIntoTooLittleRoomLeavesItsFile) {
  const TemporaryFolder folder;
  DiskCache disk = disk_in(folder);
  {
    ContinuationStore store(1 << 20, kWords, &disk);
    teach(store, *store.open(Digest{1}), 500);
  }
  const std::vector<uint8_t> saved = disk.read_table({1});
  {
    ContinuationStore store(64 << 10, kWords, &disk);
    teach(store, *store.open(Digest{1}), 1);
  }
  EXPECT_TRUE(disk.read_table({1}) == saved);

  ContinuationStore store(1 << 20, kWords, &disk);
  std::array others = {store.open(std::nullopt), store.open(std::nullopt)};
  for (const auto& other : others) teach(store, *other, 5000);
  EXPECT_LT(store.open(Digest{1})->table.bytes(), saved.size());
  others = {};
  EXPECT_GT(store.open(Digest{1})->table.bytes(), saved.size());
}

TEST(ContinuationStore, ATableThatIsFullIsStillSaved) {
  const TemporaryFolder folder;
  DiskCache disk = disk_in(folder);
  std::vector<uint8_t> before;
  for (int run = 0; run < 2; ++run) {
    before = disk.read_table({1});
    ContinuationStore store(64 << 10, kWords, &disk);
    teach(store, *store.open(Digest{1}), 5000);
  }
  EXPECT_FALSE(disk.read_table({1}) == before);
}

TEST(ContinuationStore, AFailedWriteKeepsTheEarlierTable) {
  const TemporaryFolder folder;
  disk_in(folder).save_table({1}, {1, 2, 3});
  std::promise<void> warned;
  DiskCache disk(folder.path(), 1 << 30, [&](std::string_view) { warned.set_value(); });
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{4096, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  disk.save_table({1}, std::vector<uint8_t>(50'000));
  warned.get_future().wait_for(std::chrono::seconds(30));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(disk.read_table({1}), ElementsAre(1, 2, 3));
  EXPECT_EQ(disk.bytes(), 4096);
}

TEST(ContinuationStore, TablesCountTowardsTheLimitOfTheFolder) {
  const TemporaryFolder folder;
  DiskCache disk = disk_in(folder, 40'000);
  for (uint64_t owner = 0; owner < 20; ++owner) disk.save_table({owner}, {1, 2, 3});
  disk.save_table({19}, {4});
  disk.save_table({20}, std::vector<uint8_t>(5000));
  EXPECT_EQ(disk.bytes(), 8 * 4096);
  EXPECT_THAT(disk.read_table({18}), ElementsAre(1, 2, 3));
  EXPECT_THAT(disk.read_table({19}), ElementsAre(4));
  EXPECT_THAT(disk.read_table({0}), ElementsAre());
  EXPECT_THAT(disk.read_table({20}), ElementsAre());
}

// Version 1, written out from its description. Each of six contexts halves what is left
// unexplained.
TEST(ContinuationStore, ReadsTheTablesOfEarlierReleases) {
  const TemporaryFolder folder;
  std::filesystem::copy(PUNA_TEST_DATA "/continuations", folder.path(),
                        std::filesystem::copy_options::recursive);
  DiskCache disk = disk_in(folder);
  ContinuationStore store(1 << 20, kWords, &disk);
  const std::vector<Continuation> next = store.open(Digest{})->table.predict(kContext);
  ASSERT_EQ(next.size(), 2);
  EXPECT_EQ(std::pair(next[0].token, next[1].token), std::pair(9, 3));
  EXPECT_FLOAT_EQ(next[0].probability, 0.75F * 63 / 64);
  EXPECT_FLOAT_EQ(next[1].probability, 0.25F * 63 / 64);
}

}  // namespace
}  // namespace puna
