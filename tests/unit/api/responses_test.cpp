#include "serving/apis/responses/store.h"
#include "serving/apis/responses/tools.h"
#include "support/testing.h"

namespace puna::serving {
namespace {

TEST(ResponseStore, EvictsTheLeastRecentlyUsedOfTheOwnerWhoHoldsMost) {
  ResponseStore store(45'000);
  const std::string text(10'000, 'x');
  store.put("light", "a", text);
  for (const char* key : {"a", "b", "c"}) store.put("heavy", key, text);
  EXPECT_THAT(store.get("heavy", "a"), testing::Pointee(text));
  store.put("heavy", "d", text);
  EXPECT_EQ(store.get("heavy", "b"), nullptr);
  for (const char* key : {"a", "c", "d"})
    EXPECT_THAT(store.get("heavy", key), testing::Pointee(text));
  EXPECT_THAT(store.get("light", "a"), testing::Pointee(text));
  EXPECT_EQ(store.get("light", "c"), nullptr);
}

TEST(ResponseStore, ForgetsWhatIsTooOld) {
  ResponseStore store(45'000, Clock::duration::zero());
  store.put("", "a", "x");
  EXPECT_EQ(store.get("", "a"), nullptr);
}

TEST(CustomInput, IsTheSameWhereverTheArgumentsAreCut) {
  const std::string_view json = R"( { "input" : "a\"\\\n\u00e9\ud83d\ude00\ud7ff}" } )";
  for (size_t size = 1; size <= json.size(); ++size) {
    openai::CustomInputDecoder decoder;
    std::string text;
    for (size_t at = 0; at < json.size(); at += size) text += decoder.add(json.substr(at, size));
    EXPECT_EQ(text, "a\"\\\né😀\ud7ff}") << size;
  }
}

}  // namespace
}  // namespace puna::serving
