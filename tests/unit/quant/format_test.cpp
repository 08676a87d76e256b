#include "weights/quant/format.h"

#include <cmath>
#include <cstring>

#include "base/os/memory.h"
#include "support/testing.h"
#include "weights/quant/random.h"
#include "weights/quant/tensor.h"

namespace puna {
namespace {

TEST(Formats, DecodeExactlyAsTheGgufPackageDoes) {
  for (const Format* format : supported_formats()) {
    const Mapping file =
        Mapping::open(fmt::format("{}/quant/{}.bin", PUNA_TEST_DATA, format->name));
    std::vector<float> decoded(1024);
    const size_t encoded = format->bytes_for(decoded.size());
    ASSERT_EQ(file.size(), encoded + decoded.size() * sizeof(float)) << format->name;
    format->decode(file.data(), decoded);
    EXPECT_EQ(std::memcmp(decoded.data(), file.data() + encoded, file.size() - encoded), 0)
        << format->name;
  }
}

TEST(Formats, EncodeExactlyAsTheGgufPackageDoes) {
  for (const Format* format : cache_formats()) {
    const Mapping file =
        Mapping::open(fmt::format("{}/quant/{}.encoded.bin", PUNA_TEST_DATA, format->name));
    const std::span values(reinterpret_cast<const float*>(file.data()), 256);
    std::vector<uint8_t> encoded(format->bytes_for(values.size()));
    format->encode(values, encoded.data());
    const Bytes expected = file.bytes().subspan(values.size_bytes());
    EXPECT_EQ(encoded, std::vector(expected.begin(), expected.end())) << format->name;
  }
}

TEST(Formats, EncodeWhatIsNotFiniteAsNotFinite) {
  for (const Format* format : cache_formats()) {
    for (const float odd : {NAN, INFINITY, -INFINITY}) {
      std::vector<uint8_t> encoded(format->bytes_for(32));
      format->encode_padded(std::vector<float>{1, 2, odd}, encoded.data());
      std::vector<float> decoded(32);
      format->decode(encoded.data(), decoded);
      EXPECT_FALSE(std::isfinite(decoded[2])) << format->name;
    }
  }
}

TEST(Tensor, SlicesAndTransposesWithoutCopying) {
  for (const Format* format : {&kBF16, &kQ4_0}) {
    const std::vector<uint8_t> bytes = random_weights(*format, size_t{5} * 64, 1, 0);
    const Tensor whole{"", format, {5, 64}, bytes};
    const std::vector<float> all = whole.decode();
    const std::vector<float> part =
        whole.slice_rows(1, 4).transposed().slice_rows(3, 20, 2).decode();
    ASSERT_EQ(part.size(), 80);
    for (size_t i = 0; i < part.size(); ++i) {
      EXPECT_EQ(part[i], all[(1 + i % 4) * 64 + 3 + i / 4 * 2]) << i;
    }
  }
}

TEST(Half, RoundsToTheNearestAndTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float low = widen(Half(bits));
    const float middle = (low + widen(Half(bits + 1))) / 2;
    ASSERT_EQ(to_half(-low), Half(bits | 0x8000));
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)), Half(bits));
    ASSERT_EQ(to_half(middle), Half(bits + bits % 2));
    ASSERT_EQ(to_half(std::nextafter(middle, INFINITY)), Half(bits + 1));
  }
  EXPECT_EQ(widen(to_half(65519)), 65504);
  EXPECT_EQ(widen(to_half(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(widen(to_half(NAN))));
}

}  // namespace
}  // namespace puna
