#include "type_names.h"

#include <algorithm>

#include "boundary.h"

// The numbers, and the names that are shown, are llama.cpp's.
namespace puna::llama {
namespace {

constexpr std::pair<int, const char*> kTensorTypes[] = {
    {0, "F32"},      {1, "F16"},     {2, "Q4_0"},     {3, "Q4_1"},   {6, "Q5_0"},    {7, "Q5_1"},
    {8, "Q8_0"},     {10, "Q2_K"},   {11, "Q3_K"},    {12, "Q4_K"},  {13, "Q5_K"},   {14, "Q6_K"},
    {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {20, "IQ4_NL"}, {21, "IQ3_S"},
    {22, "IQ2_S"},   {23, "IQ4_XS"}, {29, "IQ1_M"},   {30, "BF16"},  {34, "TQ1_0"},  {35, "TQ2_0"},
    {39, "MXFP4"},   {40, "NVFP4"},  {41, "Q1_0"},    {42, "Q2_0"},  {43, "F8_E4M3"}};

struct FileType {
  int number;
  const char* name;
  std::string_view shown;
};

// Each name is stored with the prefix, so that both of its forms are static strings.
#define GUESSED "(guessed) "
constexpr FileType kUnknownType = {-1, nullptr, GUESSED "unknown, may not work"};
constexpr FileType kFileTypes[] = {
    {0, "F32", GUESSED "all F32"},
    {1, "F16", GUESSED "F16"},
    {2, "Q4_0", GUESSED "Q4_0"},
    {3, "Q4_1", GUESSED "Q4_1"},
    {7, "Q8_0", GUESSED "Q8_0"},
    {8, "Q5_0", GUESSED "Q5_0"},
    {9, "Q5_1", GUESSED "Q5_1"},
    {10, "Q2_K", GUESSED "Q2_K - Medium"},
    {11, "Q3_K_S", GUESSED "Q3_K - Small"},
    {12, "Q3_K_M", GUESSED "Q3_K - Medium"},
    {13, "Q3_K_L", GUESSED "Q3_K - Large"},
    {14, "Q4_K_S", GUESSED "Q4_K - Small"},
    {15, "Q4_K_M", GUESSED "Q4_K - Medium"},
    {16, "Q5_K_S", GUESSED "Q5_K - Small"},
    {17, "Q5_K_M", GUESSED "Q5_K - Medium"},
    {18, "Q6_K", GUESSED "Q6_K"},
    {19, "IQ2_XXS", GUESSED "IQ2_XXS - 2.0625 bpw"},
    {20, "IQ2_XS", GUESSED "IQ2_XS - 2.3125 bpw"},
    {21, "Q2_K_S", GUESSED "Q2_K - Small"},
    {22, "IQ3_XS", GUESSED "IQ3_XS - 3.3 bpw"},
    {23, "IQ3_XXS", GUESSED "IQ3_XXS - 3.0625 bpw"},
    {24, "IQ1_S", GUESSED "IQ1_S - 1.5625 bpw"},
    {25, "IQ4_NL", GUESSED "IQ4_NL - 4.5 bpw"},
    {26, "IQ3_S", GUESSED "IQ3_S - 3.4375 bpw"},
    {27, "IQ3_M", GUESSED "IQ3_S mix - 3.66 bpw"},
    {28, "IQ2_S", GUESSED "IQ2_S - 2.5 bpw"},
    {29, "IQ2_M", GUESSED "IQ2_M - 2.7 bpw"},
    {30, "IQ4_XS", GUESSED "IQ4_XS - 4.25 bpw"},
    {31, "IQ1_M", GUESSED "IQ1_M - 1.75 bpw"},
    {32, "BF16", GUESSED "BF16"},
    {36, "TQ1_0", GUESSED "TQ1_0 - 1.69 bpw ternary"},
    {37, "TQ2_0", GUESSED "TQ2_0 - 2.06 bpw ternary"},
    {38, "MXFP4_MOE", GUESSED "MXFP4 MoE"},
    {39, "NVFP4", GUESSED "NVFP4"},
    {40, "Q1_0", GUESSED "Q1_0"},
    {41, "Q2_0", GUESSED "Q2_0"},
    {42, "F8_E4M3", GUESSED "F8_E4M3"},
};
constexpr size_t kPrefixSize = std::string_view(GUESSED).size();
#undef GUESSED

const FileType& file_type(int number) {
  const auto* found = std::ranges::find(kFileTypes, number, &FileType::number);
  return found != std::end(kFileTypes) ? *found : kUnknownType;
}

}  // namespace

const char* name_of(ggml_type type) {
  for (const auto& [number, name] : kTensorTypes) {
    if (number == type) return name;
  }
  fail("ggml_type {} is not supported", int{type});
}

const char* name_of(llama_ftype type) {
  if (file_type(type).name == nullptr) fail("ftype {} is not supported", int{type});
  return file_type(type).name;
}

}  // namespace puna::llama

using namespace puna::llama;

const char* llama_ftype_name(llama_ftype type) {
  const char* shown = file_type(type & ~kFileTypeIsGuessed).shown.data();
  return (type & kFileTypeIsGuessed) != 0 ? shown : shown + kPrefixSize;
}
