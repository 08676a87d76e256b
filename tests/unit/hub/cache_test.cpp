#include "support/testing.h"
#include "weights/hub/blob.h"
#include "weights/hub/hub.h"

namespace puna::hub {
namespace {

// A cache laid out by hand, with the hub switched off.
class HubCache : public ::testing::Test {
 protected:
  HubCache() {
    setenv("HF_HUB_CACHE", root_.c_str(), 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
    write("refs/main", commit('a'));
  }

  static std::string commit(char digit) {
    std::string id(40, digit);
    return id;
  }

  Path write(const Path& name, std::string_view bytes) const {
    return folder_.write(repo_ / name, bytes);
  }

  static Path link(const Path& from, const Path& to) {
    create_directories(from.parent_path());
    create_symlink(to.lexically_relative(from.parent_path()), from);
    return from;
  }

  Path snapshot(char digit) const { return repo_ / "snapshots" / commit(digit); }

  // The blob is named after its contents.
  Path add(char digit, const std::string& name, const std::string& contents) const {
    return link(snapshot(digit) / name, write("blobs/" + contents, contents));
  }

  Path find(std::string_view name) {
    const Events events{.notice = [&](std::string_view text) { notices_ += text; }};
    return resolve(name, Need::everything, {}, events);
  }

  std::string refusal(std::string_view name) {
    return error_of([&] { find(name); });
  }

  TemporaryFolder folder_;
  Path root_ = folder_.path() / "hub";
  Path repo_ = root_ / "models--o--r";
  std::string notices_;
};

TEST_F(HubCache, OlderRevisionIsUsedWithNoticeButAnotherBranchIsNot) {
  const Path main = add('a', "m-Q4_K_M.gguf", "new");
  add('b', "m-Q4_K_M.gguf", "old");
  const Path older = add('b', "m-Q8_0.gguf", "eight");
  add('c', "m-F16.gguf", "branch");
  write("refs/pr/1", commit('c'));

  EXPECT_EQ(find("o/r"), main);
  EXPECT_EQ(notices_, "");
  EXPECT_EQ(find("o/r:Q8_0"), older);
  EXPECT_THAT(notices_, HasSubstr("revision bbbbbbb"));
  EXPECT_THAT(refusal("o/r:F16"), HasSubstr("not in the cache"));

  const std::vector<LocalModel> models = list();
  ASSERT_EQ(models.size(), 2);
  EXPECT_EQ(models[1].name, "o/r:Q8_0");
  EXPECT_EQ(models[1].bytes, 5);
  EXPECT_EQ(models[1].path, older);
}

TEST_F(HubCache, ListingTellsWhetherAFolderIsWhole) {
  add('a', "config.json", "c");
  const Path weights = add('a', "model.safetensors", "w");
  EXPECT_EQ(find("o/r"), snapshot('a'));
  EXPECT_THAT(notices_, HasSubstr("without checking"));

  write("trees/" + commit('a') + ".json", R"({"format_version": 1, "files": {
      "config.json": {"size": 1}, "model.safetensors": {"size": 1},
      "chat_template.jinja": {"size": 1}, "README.md": {"size": 1}}})");
  EXPECT_THAT(refusal("o/r"), HasSubstr("not all of it"));
  add('a', "chat_template.jinja", "t");
  notices_.clear();
  EXPECT_EQ(find("o/r"), snapshot('a'));
  EXPECT_EQ(notices_, "");

  resize_file(weights, 0);
  EXPECT_THAT(refusal("o/r"), HasSubstr("not all of it"));
}

TEST_F(HubCache, RemovingATypeKeepsBlobsInUse) {
  add('a', "m-Q8_0.gguf", "same");
  add('b', "m-Q8_0.gguf", "older");
  const Path kept = add('b', "m-F16.gguf", "same");
  EXPECT_EQ(remove("o/r:Q8_0"), 5);
  EXPECT_EQ(read_text(kept), "same");
  EXPECT_THAT(refusal("o/r:Q8_0"), HasSubstr("not in the cache"));
}

TEST_F(HubCache, SharedBlobGoesWithItsLastRepo) {
  const Path shared = folder_.write(root_ / "blobs/ab/abcd", "shared");
  link(snapshot('a') / "m-F16.gguf", link(repo_ / "blobs/x", shared));
  link(root_ / "datasets--o--d/blobs/y", shared);
  link(root_ / "models--o--last/blobs/z", shared);
  remove("o/r:F16");
  std::filesystem::remove_all(root_ / "datasets--o--d");
  EXPECT_EQ(read_text(shared), "shared");
  EXPECT_EQ(remove("o/last"), 6);
  EXPECT_FALSE(exists(shared));
}

TEST_F(HubCache, RemovalStaysInsideTheCache) {
  const Path outside = folder_.write("mine/m-F16.gguf", "mine");
  link(snapshot('a') / "m-Q8_0.gguf", outside);
  link(snapshot('a') / "m-Q4_0.gguf", link(repo_ / "blobs/x", outside));
  link(snapshot('b'), outside.parent_path());
  link(root_ / "models--o--moved", outside.parent_path());
  EXPECT_EQ(remove("o/r:Q8_0"), 0);
  EXPECT_EQ(remove("o/r:Q4_0"), 0);
  for (const char* name : {"o/r:F16", "o/moved"}) {
    EXPECT_THAT(error_of([&] { remove(name); }), HasSubstr("outside the cache"));
  }
  remove("o/r");
  EXPECT_FALSE(exists(repo_));
  EXPECT_EQ(read_text(outside), "mine");
}

TEST(HubBlob, ChecksumsAreThoseOfSha256sumAndGitHashObject) {
  const TemporaryFolder folder;
  for (const char* checksum : {"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
                               "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f"}) {
    EXPECT_TRUE(has_contents(folder.write("right", "abc"), {3, checksum}));
    EXPECT_FALSE(has_contents(folder.write("wrong", "abd"), {3, checksum}));
  }
}

}  // namespace
}  // namespace puna::hub
