#include "base/files.h"

#include "base/json.h"
#include "support/testing.h"

namespace puna {
namespace {

TEST(ReadText, DropsOnlyTheByteOrderMark) {
  const TemporaryFolder folder;
  EXPECT_EQ(read_text(folder.write("a", "\xEF\xBB\xBFone\r\n\xFF")), "one\r\n\xFF");
}

TEST(ReadText, NamesWhatItCannotRead) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { read_text(folder.write("a", "\xFF\xFEh")); }), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of([&] { read_text(folder.write("a", "12345"), 4); }), HasSubstr("limit of 4"));
  EXPECT_THAT(error_of([&] { read_text(folder.path()); }), HasSubstr("directory"));
}

TEST(AtomicFile, ReplacesTheFileOnlyAtCommit) {
  const TemporaryFolder folder;
  const Path path = folder.write("a", "old");
  AtomicFile(path).write("abandoned");
  AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(read_text(path), "old");
  file.commit();
  EXPECT_EQ(read_text(path), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Json, CapsNestingButNotBracketsInStrings) {
  const std::string deep(100000, '[');
  EXPECT_THAT(error_of([&] { parse_json(deep, "x"); }), HasSubstr("128 levels"));
  EXPECT_EQ(parse_json(R"("\")" + deep + '"', "x"), '"' + deep);
}

TEST(Json, AnErrorGivesThePlaceOnOneLine) {
  EXPECT_THAT(error_of([] { parse_json("{\n  \"a\": nope\n}", "c.json"); }),
              AllOf(HasSubstr("c.json"), HasSubstr("line 2"), Not(HasSubstr("\n"))));
}

TEST(Quote, ShowsControlCodesAndBadBytes) { EXPECT_EQ(quote("é\n\x1B\xFF"), R"('é\x0a\x1b\xff')"); }

}  // namespace
}  // namespace puna
