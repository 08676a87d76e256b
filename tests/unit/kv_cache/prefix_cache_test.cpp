#include "runtime/kv_cache/prefix_cache.h"

#include <random>

#include "kv_cache/fake_memory.h"
#include "support/testing.h"

namespace puna {
namespace {

using Text = std::vector<Token>;

Text counting(int count, Token first = 0) {
  Text text(count);
  std::iota(text.begin(), text.end(), first);
  return text;
}

Text joined(Text text, const Text& more) {
  text.insert(text.end(), more.begin(), more.end());
  return text;
}

class Rig {
 public:
  explicit Rig(std::vector<StreamShape> streams, const Path& folder = {}, uint64_t limit = 1 << 30)
      : memory(std::move(streams)),
        disk(folder.empty() ? nullptr : new DiskCache(folder, limit, [](std::string_view) {})),
        cache(memory.pool, disk.get()) {}

  Sequence resume(const Text& text, const Digest& root = {}) {
    const Prefix prefix(root, text);
    while (!cache.fetch(prefix, cache.match(prefix).cells, 0)) continue;
    Sequence sequence = cache.resume(prefix, cache.match(prefix).cells);
    EXPECT_TRUE(memory.holds(sequence));
    return sequence;
  }

  // Returns how many tokens came from the cache.
  int run(const Text& text, const Digest& root = {}) {
    Sequence sequence = resume(text, root);
    const int cached = sequence.size();
    while (sequence.size() < std::ssize(text)) {
      const auto rest = std::span(text).subspan(sequence.size());
      memory.compute(sequence, rest.first(std::min<size_t>(rest.size(), 50)));
      cache.add(root, sequence, false);
      sequence.slide_windows();
    }
    cache.add(root, sequence, true);
    EXPECT_TRUE(memory.holds(sequence));
    return cached;
  }

  FakeMemory memory;
  std::unique_ptr<DiskCache> disk;
  PrefixCache cache;
};

std::vector<Path> page_files(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

// The reference is a search through every text so far.
void run_related_texts(const std::vector<StreamShape>& streams, bool forgets, bool restarts) {
  const TemporaryFolder folder;
  const Path place = restarts ? folder.path() : Path();
  std::optional<Rig> rig(std::in_place, streams, place);
  const bool is_recurrent = streams.back().is_state;
  std::mt19937 random(3);
  std::vector<Text> texts = {{}};
  for (int round = 0; round < 80; ++round) {
    Text text = texts[random() % texts.size()];
    if (random() % 2 == 0) text.resize(random() % (text.size() + 1));
    for (auto count = random() % 150; count > 0; --count) text.push_back(Token(random() % 3));
    int best = 0;
    for (const Text& other : texts) {
      const auto common = int(std::ranges::mismatch(text, other).in1 - text.begin());
      if (!is_recurrent || common == std::ssize(other)) best = std::max(best, common);
    }
    const int cached = rig->run(text);
    ASSERT_TRUE(forgets ? cached <= best : cached == best)
        << round << ": " << cached << " " << best;
    texts.push_back(text);
    if (forgets)
      rig->cache.evict_until([&] { return rig->memory.pool.held_bytes() < 60 * kCellBytes; });
    if (restarts && round % 5 == 0) rig.emplace(streams, place);
  }
}

TEST(PrefixCache, GivesTheLongestStartThatWasComputed) {
  for (const auto& streams : std::vector<std::vector<StreamShape>>{
           {kFull}, {kWindowed}, {kSlot}, {kWindowed, kFull}, {kFull, kWindowed, kSlot}}) {
    run_related_texts(streams, false, false);
    run_related_texts(streams, true, false);
    run_related_texts(streams, false, true);
  }
}

TEST(PrefixCache, AnotherRootSharesNothing) {
  Rig rig({kFull});
  rig.run(counting(200), digest_of("one"));
  EXPECT_EQ(rig.run(counting(200), digest_of("two")), 0);
  EXPECT_EQ(rig.run(counting(200), digest_of("one")), 200);
}

TEST(PrefixCache, ForgetsTheEndOfTheLeastRecentText) {
  Rig rig({kFull});
  rig.run(counting(256));
  rig.run(counting(256, 1000));
  rig.run(counting(256));
  rig.cache.evict_until([&] { return rig.memory.pool.held_bytes() <= 5 * kCellBytes; });
  EXPECT_EQ(rig.resume(counting(256)).size(), 256);
  EXPECT_EQ(rig.resume(counting(256, 1000)).size(), 64);
}

TEST(PrefixCache, TellsWhereRecurrentStateWouldHaveHelped) {
  Rig rig({kFull, kSlot});
  rig.run(counting(300));
  const Text other = joined(counting(150), counting(50));
  const PrefixCache::Match match = rig.cache.match(Prefix({}, other));
  EXPECT_EQ(std::pair(match.cells, match.attended), std::pair(0, 150));
}

TEST(DiskCache, ADamagedFileCostsOnlyItsOwnPageAndThoseAfterIt) {
  const std::vector<std::function<void(std::string&)>> damages = {
      [](std::string& bytes) { bytes.pop_back(); }, [](std::string& bytes) { bytes.clear(); },
      [](std::string& bytes) { bytes.back() ^= 1; }, [](std::string& bytes) { bytes[70] ^= 1; }};
  for (const auto& damage : damages) {
    for (const bool while_open : {false, true}) {
      std::multiset<int> reached;
      for (size_t i = 0; i < 3; ++i) {
        const TemporaryFolder folder;
        Rig({kFull}, folder.path()).run(counting(150));
        std::optional<Rig> rig;
        if (while_open) rig.emplace(std::vector{kFull}, folder.path());
        std::vector<Path> files = page_files(folder.path());
        std::ranges::sort(files);
        std::string bytes = read_text(files.at(i));
        damage(bytes);
        folder.write(files[i], bytes);
        if (!rig) rig.emplace(std::vector{kFull}, folder.path());
        reached.insert(rig->run(counting(150)));
        rig.reset();
        EXPECT_EQ(Rig({kFull}, folder.path()).run(counting(150)), 150);
      }
      EXPECT_THAT(reached, ElementsAre(0, 64, 128));
    }
  }
}

TEST(DiskCache, StaysUnderItsLimitAndKeepsWhatWasUsedLast) {
  const TemporaryFolder folder;
  const auto run = [&](const Text& text) {
    return Rig({kFull}, folder.path(), 6 * 4096).run(text);
  };
  run(counting(1000));
  EXPECT_EQ(run(counting(1000)), 6 * kPageCells);
  run(counting(192, 1));
  run(counting(192));
  run(counting(192, 2));
  EXPECT_EQ(page_files(folder.path()).size(), 6);
  EXPECT_EQ(run(counting(192)), 192);
  EXPECT_EQ(run(counting(192, 1)), 0);
}

TEST(DiskCache, IsItsOwnersAloneAndForOneProcess) {
  using std::filesystem::perms;
  const TemporaryFolder folder;
  const Path other = folder.write("cache/notes.page", "mine");
  Rig({kFull}, other.parent_path()).run(counting(10));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(other.parent_path())) {
    if (entry.path() == other) continue;
    EXPECT_EQ(entry.status().permissions() & ~perms::owner_all, perms::none) << entry.path();
  }
  const Rig first({kFull}, other.parent_path());
  EXPECT_THAT(error_of([&] { Rig({kFull}, other.parent_path()); }), HasSubstr("another process"));
  EXPECT_EQ(read_text(other), "mine");
}

// Version 1, written out from its description.
TEST(DiskCache, ReadsTheFilesOfEarlierReleases) {
  const TemporaryFolder folder;
  std::filesystem::copy(PUNA_TEST_DATA "/cache", folder.path(),
                        std::filesystem::copy_options::recursive);
  EXPECT_EQ(Rig({kFull}, folder.path()).run(counting(100)), 70);
}

}  // namespace
}  // namespace puna
