#include "text/chat/reply/reply_stream.h"

#include "support/testing.h"

namespace puna {
namespace {

std::vector<std::string> events(const std::vector<std::string>& pieces,
                                std::vector<std::string> stops = {}) {
  ReplyStream stream(std::move(stops));
  std::vector<std::string> out;
  out.reserve(pieces.size() + 1);
  for (const std::string& piece : pieces) out.push_back(stream.push(piece));
  out.push_back(stream.finish());
  return out;
}

TEST(ReplyStream, JoinsTheBytesOfACharacter) {
  EXPECT_THAT(events({"\xF0", "\x9F", "\x8C", "\xB1"}), ElementsAre("", "", "", "\U0001F331", ""));
  EXPECT_THAT(events({"\xF0", "\x9F"}), ElementsAre("", "", "\uFFFD"));
}

// The example under "U+FFFD Substitution of Maximal Subparts" in chapter 3 of the Unicode Standard.
TEST(ReplyStream, ReplacesBadBytesAsUnicodeRecommends) {
  EXPECT_THAT(events({"\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"}),
              ElementsAre("a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd", ""));
}

TEST(ReplyStream, EndsBeforeAStopThatSpansTokens) {
  EXPECT_THAT(events({"go E", "ND", "!x"}, {"END!"}), ElementsAre("go ", "", "", ""));
}

TEST(ReplyStream, ReleasesAStopThatNeverCame) {
  EXPECT_THAT(events({"EN", "VY E"}, {"END!"}), ElementsAre("", "ENVY ", "E"));
}

TEST(ReplyStream, GivesTheSameTextWhereverTheBytesAreCut) {
  const std::string bytes = "a\xE2\x82 aab\u20ACaaab\u20ACc tail";
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    const auto out = events({bytes.substr(0, cut), bytes.substr(cut)}, {"\u20ACc", "aab\u20ACc"});
    EXPECT_EQ(out[0] + out[1] + out[2], "a\uFFFD aab\u20ACa") << cut;
  }
}

}  // namespace
}  // namespace puna
