#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "base/json/strings.h"

namespace puna {
namespace {

// A JSON string of random parts. Some have a part that is not valid.
std::string random_literal(std::mt19937& random) {
  static const std::vector<std::string> kValid = {"a",
                                                  "plain words ",
                                                  "[{",
                                                  "\x7F",
                                                  "é",
                                                  "語",
                                                  "😀",
                                                  "\\\\",
                                                  "\\\"",
                                                  "\\n",
                                                  "\\t\\r\\b\\f\\/",
                                                  "\\u0000",
                                                  "\\u00E9",
                                                  "\\uffff",
                                                  "\\ud83d\\ude00"};
  static const std::vector<std::string> kInvalid = {"\"",
                                                    "\\",
                                                    "\\x",
                                                    "\\u12",
                                                    "\\u-123",
                                                    "\\ud83d",
                                                    "\\ude00",
                                                    "\\ud83d\\u0041",
                                                    "\n",
                                                    "\x1F",
                                                    std::string(1, '\0'),
                                                    "\x80",
                                                    "\xC0\x80",
                                                    "\xE8\xAA",
                                                    "\xED\xA0\x80",
                                                    "\xF4\x90\x80\x80"};
  std::string literal = "\"";
  for (size_t parts = random() % 150; parts > 0; --parts) {
    const auto& choices = random() % 500 == 0 ? kInvalid : kValid;
    literal += choices[random() % choices.size()];
  }
  return literal + '"';
}

TEST(JsonStrings, HaveTheValueThatNlohmannGives) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string literal = random_literal(random);
    const Json expected = Json::parse(literal, nullptr, false);
    ASSERT_EQ(json_string_value(literal),
              expected.is_string() ? std::optional(expected.get<std::string>()) : std::nullopt)
        << literal;
  }
}

TEST(JsonStrings, LongOnesChangeNeitherADocumentNorItsError) {
  const auto outcome = [](const auto& parse, const std::string& text) -> std::string {
    try {
      return Json(parse(text, "it")).dump();
    } catch (const Error& error) {
      return error.what();
    }
  };
  std::mt19937 random(2);
  for (int i = 0; i < 500; ++i) {
    std::string text;
    for (const char* before : {"{", ":[1,\"\",", ",\n", "],\"key\":"}) {
      text += before + random_literal(random);
    }
    text += '}';
    if (i % 4 == 0) text.erase(random() % text.size(), i % 8 == 0 ? 1 : text.size());
    ASSERT_EQ(outcome(parse_ordered_json, text), outcome(parse_json, text)) << text;
  }
}

TEST(JsonStrings, TheCopyOfTheTextAroundALongStringIsCounted) {
  const std::string blanks(100'000, ' ');
  EXPECT_LT(parsed_json_bytes(blanks + R"("short")"), 100);
  EXPECT_GE(parsed_json_bytes(blanks + '"' + std::string(300, 'a') + '"'), 100'300);
}

}  // namespace
}  // namespace puna
