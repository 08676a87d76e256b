#include "weights/quant/format.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace puna {
namespace {

constexpr std::array kSupported = {&kF32,   &kF16,     &kBF16,  &kF8_E4M3, &kQ8_0,    &kQ5_1,
                                   &kQ5_0,  &kQ4_1,    &kQ4_0,  &kQ2_0,    &kQ1_0,    &kQ6_K,
                                   &kQ5_K,  &kQ4_K,    &kQ3_K,  &kQ2_K,    &kIQ4_NL,  &kIQ4_XS,
                                   &kIQ3_S, &kIQ3_XXS, &kIQ2_S, &kIQ2_XS,  &kIQ2_XXS, &kIQ1_M,
                                   &kIQ1_S, &kTQ2_0,   &kTQ1_0, &kMXFP4,   &kNVFP4};

constexpr std::array kForCaches = {&kF16, &kBF16, &kQ8_0, &kQ5_1, &kQ5_0, &kQ4_1, &kQ4_0};

// These two lists hold formats that Puna cannot compute with. Their sizes let a file be checked and
// its vocabulary read, and their names explain the refusal.
constexpr auto kRetired = std::to_array<Format>({
    {"Q4_2", 4, 16, 10},
    {"Q4_3", 5, 16, 12},
    {"Q4_0_4_4", 31, 32, 18},
    {"Q4_0_4_8", 32, 32, 18},
    {"Q4_0_8_8", 33, 32, 18},
    {"IQ4_NL_4_4", 36, 32, 18},
    {"IQ4_NL_4_8", 37, 32, 18},
    {"IQ4_NL_8_8", 38, 32, 18},
});

constexpr auto kNotForWeights = std::to_array<Format>({
    {"Q8_1", 9, 32, 36},
    {"Q8_K", 15, 256, 292},
    {"I8", 24, 1, 1},
    {"I16", 25, 1, 2},
    {"I32", 26, 1, 4},
    {"I64", 27, 1, 8},
    {"F64", 28, 1, 8},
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
  for (const std::span<const Format> list :
       {std::span<const Format>(kRetired), std::span<const Format>(kNotForWeights)}) {
    for (const Format& format : list) {
      if (matches(format)) return &format;
    }
  }
  return nullptr;
}

}  // namespace

float Block::group_scale(const Coding& coding, int group) const {
  if (coding.scale_type == ScaleType::exponent) {
    const auto exponent = uint32_t(scale);
    return std::bit_cast<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
  }
  const float base = coding.unit * (coding.scale_type == ScaleType::half ? widen(scale) : 1);
  if (coding.multiples == Multiples::none) return base;
  const int8_t multiple = scale_multiples[group];
  return base *
         (coding.multiples == Multiples::float8 ? float8_magnitude(multiple) : float(multiple));
}

float Block::group_minimum(const Coding& coding, int group) const {
  return widen(minimum) *
         (coding.multiples == Multiples::none ? 1 : float(minimum_multiples[group]));
}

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

void Format::encode_padded(std::span<const float> values, uint8_t* out) const {
  const size_t whole = values.size() / block_weights * block_weights;
  encode(values.first(whole), out);
  if (whole == values.size()) return;
  std::array<float, sizeof Block::codes> last{};
  std::ranges::copy(values.subspan(whole), last.begin());
  encode(std::span(last).first(block_weights), out + bytes_for(whole));
}

std::span<const Format* const> supported_formats() { return kSupported; }

std::span<const Format* const> cache_formats() { return kForCaches; }

const Format* find_cache_format(std::string_view name) {
  const Format* format = find_format(upper(name));
  return std::ranges::count(kForCaches, format) > 0 ? format : nullptr;
}

std::string cache_format_names(std::string_view separator) {
  std::string names;
  for (const Format* format : kForCaches) names.append(separator).append(format->name);
  return names.substr(separator.size());
}

bool is_retired(const Format& format) {
  return std::ranges::any_of(kRetired, [&](const Format& retired) { return &retired == &format; });
}

const Format* find_format(int64_t id) {
  return find([&](const Format& format) { return id >= 0 && format.id == id; });
}

const Format* find_format(std::string_view name) {
  return find([&](const Format& format) { return format.name == name; });
}

}  // namespace puna
