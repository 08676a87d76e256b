#include <sys/mman.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/os/memory.h"
#include "support/testing.h"

namespace puna {
namespace {

struct MappedFile {
  // Some kernels give files the time of their last tick, which may be 10 ms ago.
  MappedFile() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

  uint8_t last_byte() const { return *static_cast<volatile uint8_t*>(&mapping.data()[kSize - 1]); }
  bool has_changed() const { return mapping.watch().have_changed(); }

  static constexpr size_t kSize = 1 << 18;
  TemporaryFolder folder;
  Path path = folder.write("model", std::string(kSize, 'a'));
  Mapping mapping = Mapping::open(path);
};

TEST(FileWatch, ATruncatedFileReadsAsZerosAndIsNamed) {
  const MappedFile file;
  std::filesystem::resize_file(file.path, 10);
  EXPECT_EQ(file.last_byte(), 0);
  EXPECT_THAT(error_of([&] { file.mapping.watch().check(); }), HasSubstr("model changed on disk"));
}

TEST(FileWatch, SeesAnOverwriteThatKeepsTheSizeAndTheTime) {
  const MappedFile file;
  const int64_t time = modified_time(file.path);
  file.folder.write("model", std::string(MappedFile::kSize, 'b'));
  set_modified_time(file.path, time);
  EXPECT_TRUE(file.has_changed());
  EXPECT_TRUE(file.has_changed());
}

TEST(FileWatch, AFileMayBeMovedLinkedReplacedOrDeleted) {
  const MappedFile file;
  const Path moved = file.folder.path() / "moved";
  rename(file.path, moved);
  EXPECT_FALSE(file.has_changed());
  permissions(moved, std::filesystem::perms::owner_read);
  EXPECT_FALSE(file.has_changed());
  create_hard_link(moved, file.path);
  EXPECT_FALSE(file.has_changed());
  rename(file.folder.write("new", "b"), file.path);
  EXPECT_FALSE(file.has_changed());
  remove(moved);
  EXPECT_FALSE(file.has_changed());
  EXPECT_EQ(file.last_byte(), 'a');
}

// Survives a fault in a mapping of Puna's, and then causes one in a mapping of its own.
void fault_as_host(void (*handler)(int)) {
  std::signal(SIGBUS, handler);
  const volatile char* own = nullptr;
  {
    const MappedFile file;
    own = static_cast<char*>(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE,
                                  fileno(open_file(file.path, OpenMode::read).get()), 0));
    std::filesystem::resize_file(file.path, 0);
    std::fprintf(stderr, "read %d", file.last_byte());
  }
  std::_Exit(*own);
}

TEST(FileWatchDeathTest, AFaultElsewhereGoesToTheHost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, with no handler of Puna's yet
  EXPECT_EXIT(fault_as_host([](int) { std::_Exit(7); }), testing::ExitedWithCode(7), "read 0");
  EXPECT_EXIT(fault_as_host(SIG_DFL), testing::KilledBySignal(SIGBUS), "read 0");
}

}  // namespace
}  // namespace puna
