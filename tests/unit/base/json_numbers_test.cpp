#include <random>

#include "base/decimal.h"
#include "base/json.h"
#include "support/testing.h"

namespace puna {
namespace {

TEST(JsonNumbers, NoNumberChangesBetweenParsingAndWriting) {
  const std::string text = R"({"a\n":[41234567890123456789,-9223372036854775809,{}],)"
                           R"("b":{"c":0.12345678901234567890123,"d":1e-400},"e":[0.5,"x"],)"
                           R"("f":100000000000000000000})";
  const OrderedJson json = parse_ordered_json(text, "");
  EXPECT_EQ(to_text(json), text);
  EXPECT_EQ(to_double(json["b"]["c"]), 0.12345678901234567890123);
  EXPECT_TRUE(parse_ordered_json("1.50e3", "").is_number());
}

// The values are counts of thousandths, so that integers are the reference.
TEST(Decimal, AgreesWithIntegers) {
  std::mt19937 random(1);
  const auto draw = [&] {
    return (int(random() % 221) - 110) * std::array{1, 100, 1000}[random() % 3];
  };
  const auto decimal = [](int value) { return Decimal::parse(fmt::format("{}.00E-3", value)); };
  for (int round = 0; round < 2000; ++round) {
    const int a = draw();
    const int b = draw();
    ASSERT_EQ(decimal(a) <=> decimal(b), a <=> b);
    ASSERT_EQ(decimal(a), Decimal::of(a / 1000.0));
    ASSERT_EQ(decimal(a).rounded(), a / 1000.0);
    ASSERT_EQ(decimal(a).is_whole(), a % 1000 == 0);
    ASSERT_EQ(decimal(a).next_integer(), decimal((a + 200'000) / 1000 * 1000 - 199'000)) << a;
  }
}

}  // namespace
}  // namespace puna
