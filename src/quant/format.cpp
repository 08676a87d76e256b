#include "quant/format.h"

#include "base/error.h"

namespace puna {
namespace {

constexpr std::array kSupported = {&kF32,  &kF16,  &kBF16, &kQ8_0, &kQ4_0,
                                   &kQ5_0, &kQ4_K, &kQ5_K, &kQ6_K, &kMXFP4};

// Their sizes let a file be checked and its vocabulary read, and their names explain the refusal.
constexpr auto kUnsupported = std::to_array<Format>({
    {"Q4_1", 3, 32, 20},
    {"Q5_1", 7, 32, 24},
    {"Q8_1", 9, 32, 36},
    {"Q2_K", 10, 256, 84},
    {"Q3_K", 11, 256, 110},
    {"Q8_K", 15, 256, 292},
    {"IQ2_XXS", 16, 256, 66},
    {"IQ2_XS", 17, 256, 74},
    {"IQ3_XXS", 18, 256, 98},
    {"IQ1_S", 19, 256, 50},
    {"IQ4_NL", 20, 32, 18},
    {"IQ3_S", 21, 256, 110},
    {"IQ2_S", 22, 256, 82},
    {"IQ4_XS", 23, 256, 136},
    {"I8", 24, 1, 1},
    {"I16", 25, 1, 2},
    {"I32", 26, 1, 4},
    {"I64", 27, 1, 8},
    {"F64", 28, 1, 8},
    {"IQ1_M", 29, 256, 56},
    {"TQ1_0", 34, 256, 54},
    {"TQ2_0", 35, 256, 66},

    {"NVFP4", 40, 64, 36},
    {"Q1_0", 41, 128, 18},
    {"Q2_0", 42, 64, 18},
    {"F8_E4M3", 43, 1, 1},
    // Retired from GGUF.
    {"Q4_2", 4, 16, 10},
    {"Q4_3", 5, 16, 12},
    {"Q4_0_4_4", 31, 32, 18},
    {"Q4_0_4_8", 32, 32, 18},
    {"Q4_0_8_8", 33, 32, 18},
    {"IQ4_NL_4_4", 36, 32, 18},
    {"IQ4_NL_4_8", 37, 32, 18},
    {"IQ4_NL_8_8", 38, 32, 18},
    // In safetensors only.
    {"BOOL", -1, 1, 1},
    {"U8", -1, 1, 1},
    {"U16", -1, 1, 2},
    {"U32", -1, 1, 4},
    {"U64", -1, 1, 8},
    {"F8_E5M2", -1, 1, 1},
});

template <class Matches>
const Format* find(Matches matches) {
  for (const Format* format : kSupported) {
    if (matches(*format)) return format;
  }
  for (const Format& format : kUnsupported) {
    if (matches(format)) return &format;
  }
  return nullptr;
}

}  // namespace

void Format::decode(const uint8_t* bytes, std::span<float> out) const {
  PUNA_ASSERT(is_supported() && out.size() % block_weights == 0);
  if (!is_integer()) {
    widen(bytes, out);
    return;
  }
  Block block{};
  for (size_t start = 0; start < out.size(); start += block_weights, bytes += block_bytes) {
    unpack(bytes, block);
    for (int group = 0; group < coding.groups(); ++group) {
      const float scale = block.group_scale(coding, group);
      const float minimum = coding.has_minimum ? block.group_minimum(coding, group) : 0.0F;
      for (int i = group * coding.group; i < (group + 1) * coding.group; ++i) {
        out[start + i] = scale * float(coding.value(block.codes[i])) - minimum;
      }
    }
  }
}

std::span<const Format* const> supported_formats() { return kSupported; }

const Format* find_format(int64_t id) {
  return find([&](const Format& format) { return id >= 0 && format.id == id; });
}

const Format* find_format(std::string_view name) {
  return find([&](const Format& format) { return format.name == name; });
}

}  // namespace puna
