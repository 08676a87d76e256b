#include <random>

#include "support/testing.h"
#include "weights/checkpoint/gguf.h"
#include "weights/checkpoint/safetensors.h"

namespace puna {
namespace {

class Writer {
 public:
  template <class... Numbers>
  Writer& put(Numbers... numbers) {
    (bytes.insert(bytes.end(), reinterpret_cast<uint8_t*>(&numbers),
                  reinterpret_cast<uint8_t*>(&numbers + 1)),
     ...);
    return *this;
  }
  Writer& text(std::string_view value) {
    put(uint64_t{value.size()}).bytes.insert(bytes.end(), value.begin(), value.end());
    return *this;
  }

  std::vector<uint8_t> bytes;
};

// Two keys, and two F32 tensors that are stored in the opposite order to their entries.
std::vector<uint8_t> small_gguf(uint64_t first_offset = 32, uint64_t first_columns = 2,
                                uint32_t type = 0) {
  Writer out;
  out.put('G', 'G', 'U', 'F', 3U, uint64_t{2}, uint64_t{2});
  out.text("count").put(10U, uint64_t{7});
  out.text("words").put(9U, 8U, uint64_t{2}).text("").text("b");
  out.text("matrix").put(2U, first_columns, uint64_t{1}, type, first_offset);
  out.text("vector").put(1U, uint64_t{1}, 0U, uint64_t{0});
  out.bytes.resize(192);
  out.put(5.0F).bytes.resize(224);
  return out.put(1.5F, -2.0F).bytes;
}

std::vector<uint8_t> small_safetensors(std::string_view offsets = "[2,10]") {
  const std::string header =
      fmt::format(R"({{"__metadata__":{{}},"a":{{"dtype":"BF16","shape":[],"data_offsets":[0,2]}},)"
                  R"("b":{{"dtype":"F32","shape":[1,2],"data_offsets":{}}}}})",
                  offsets);
  return Writer().text(header).put(uint16_t{0x4040}, 1.5F, -2.0F).bytes;
}

TEST(Gguf, ReadsKeysAndTensors) {
  const std::vector<uint8_t> bytes = small_gguf();
  const GgufFile file = read_gguf(bytes);
  EXPECT_EQ(file.metadata.integer("count"), 7);
  EXPECT_THAT(file.metadata.strings("words"), ElementsAre("", "b"));
  EXPECT_THAT(file.tensors.at("matrix").shape, ElementsAre(1, 2));
  EXPECT_THAT(file.tensors.at("matrix").decode(), ElementsAre(1.5, -2));
  EXPECT_THAT(file.tensors.at("vector").decode(), ElementsAre(5));
  EXPECT_THAT(error_of([&] { file.metadata.string("count"); }),
              HasSubstr("'count' should be a string"));
}

TEST(Gguf, NamesWhatIsWrongWithATensor) {
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(0)); }), HasSubstr("overlap"));
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(33)); }), HasSubstr("multiple of 32"));
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(-32)); }), HasSubstr("impossible offset"));
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(32, uint64_t{1} << 62)); }),
              HasSubstr("impossible"));
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(32, 2, 12)); }), HasSubstr("Q4_K blocks of 256"));
  EXPECT_THAT(error_of([] { read_gguf(small_gguf(32, 2, 999)); }), HasSubstr("type 999"));
}

TEST(Safetensors, ReadsUnalignedTensors) {
  const std::vector<uint8_t> bytes = small_safetensors();
  const Tensors tensors = read_safetensors(bytes);
  EXPECT_THAT(tensors.at("a").decode(), ElementsAre(3));
  EXPECT_THAT(tensors.at("b").decode(), ElementsAre(1.5, -2));
}

TEST(Safetensors, NamesWhatIsWrongWithATensor) {
  EXPECT_THAT(error_of([] { read_safetensors(small_safetensors("[2,6]")); }),
              HasSubstr("needs 8 bytes"));
  EXPECT_THAT(error_of([] { read_safetensors(small_safetensors("[0,8]")); }), HasSubstr("overlap"));
  EXPECT_THAT(error_of([] { read_safetensors(small_safetensors("[-8,0]")); }),
              HasSubstr("whole numbers"));
}

template <class Read>
void expect_robust(const std::vector<uint8_t>& clean, Read read) {
  for (size_t size = 0; size < clean.size(); ++size) {
    const std::vector<uint8_t> cut(clean.data(), clean.data() + size);
    EXPECT_THAT(error_of([&] { read(cut); }), HasSubstr(fmt::format("it has {};", size)));
  }
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::vector<uint8_t> damaged = clean;
    damaged[random() % damaged.size()] = uint8_t(random());
    error_of([&] {
      for (const auto& [name, tensor] : read(damaged)) {
        EXPECT_TRUE(tensor.bytes.empty() || (tensor.bytes.data() >= damaged.data() &&
                                             &tensor.bytes.back() <= &damaged.back()));
      }
    });
  }
}

TEST(Readers, StayInsideACutOrDamagedFile) {
  expect_robust(small_gguf(), [](Bytes bytes) { return read_gguf(bytes).tensors; });
  expect_robust(small_safetensors(), read_safetensors);
}

}  // namespace
}  // namespace puna
