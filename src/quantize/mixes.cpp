#include "quantize/mixes.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace puna {
namespace {

enum class Where { all, first_eighth, middle, spread, first_two, with_gqa };

struct Rule {
  std::string_view role;  // a prefix of the tensor's role
  const Format* format;
  Where where = Where::all;
};

}  // namespace

struct Mix {
  std::string_view name;
  int file_type;
  const Format* usual;
  const Format* head;            // the output, and the embeddings if they are tied to it
  std::vector<Rule> rules = {};  // the first that applies wins
};

namespace {

// Each spends its bits where llama.cpp's mix of that name does for most models, so that the sizes
// are those that users know.
std::span<const Mix> all_mixes() {
  using enum Where;
  const auto tiny = [](std::string_view name, int file_type, const Format& usual,
                       const Format& better, const Format& output) {
    return Mix{name,
               file_type,
               &usual,
               &kQ5_K,
               {{"token_embd", &better},
                {"attn_v", &kQ4_K, with_gqa},
                {"attn_v", &better},
                {"ffn_down", &better, first_eighth},
                {"attn_output", &output}}};
  };
  static const Mix kAll[] = {
      {"COPY", -1, nullptr, nullptr},
      {"F32", 0, &kF32, &kF32},
      {"F16", 1, &kF16, &kF16},
      {"BF16", 32, &kBF16, &kBF16},
      {"Q8_0", 7, &kQ8_0, &kQ8_0},
      {"Q6_K", 18, &kQ6_K, &kQ6_K},
      {"Q5_1", 9, &kQ5_1, &kQ6_K},
      {"Q5_0", 8, &kQ5_0, &kQ6_K},
      {"Q5_K_M",
       17,
       &kQ5_K,
       &kQ6_K,
       {{"attn_v", &kQ6_K, spread}, {"ffn_down", &kQ6_K, spread}, {"attn_qkv", &kQ6_K}}},
      {"Q5_K_S", 16, &kQ5_K, &kQ6_K},
      {"Q4_1", 3, &kQ4_1, &kQ6_K},
      {"Q4_0", 2, &kQ4_0, &kQ6_K},
      {"Q4_K_M",
       15,
       &kQ4_K,
       &kQ6_K,
       {{"attn_v", &kQ6_K, spread}, {"ffn_down", &kQ6_K, spread}, {"attn_qkv", &kQ5_K}}},
      {"Q4_K_S",
       14,
       &kQ4_K,
       &kQ6_K,
       {{"attn_v", &kQ5_K, first_eighth}, {"ffn_down", &kQ5_K, first_eighth}}},
      {"IQ4_NL",
       25,
       &kIQ4_NL,
       &kQ6_K,
       {{"attn_v", &kQ5_K, with_gqa}, {"ffn_down", &kQ5_K, first_eighth}}},
      {"IQ4_XS",
       30,
       &kIQ4_XS,
       &kQ6_K,
       {{"attn_v", &kQ5_K, with_gqa}, {"ffn_down", &kQ5_K, first_eighth}}},
      {"MXFP4", 38, &kMXFP4, &kQ8_0},
      {"MXFP4_MOE",
       38,
       &kQ8_0,
       &kQ8_0,
       {{"ffn_gate_exps", &kMXFP4},
        {"ffn_up_exps", &kMXFP4},
        {"ffn_gate_up_exps", &kMXFP4},
        {"ffn_down_exps", &kMXFP4}}},
      {"Q3_K_M",
       12,
       &kQ3_K,
       &kQ6_K,
       {{"attn_v", &kQ5_K, first_two},
        {"attn_v", &kQ4_K},
        {"ffn_down", &kQ5_K, first_two},
        {"ffn_down", &kQ4_K},
        {"attn_output", &kQ4_K},
        {"attn_qkv", &kQ4_K}}},
      {"Q3_K_L",
       13,
       &kQ3_K,
       &kQ6_K,
       {{"attn_v", &kQ5_K}, {"ffn_down", &kQ5_K}, {"attn_output", &kQ5_K}, {"attn_qkv", &kQ4_K}}},
      {"Q3_K_S", 11, &kQ3_K, &kQ6_K},
      {"IQ3_S", 26, &kIQ3_S, &kQ6_K, {{"attn_v", &kQ4_K, with_gqa}}},
      {"IQ3_M",
       27,
       &kIQ3_S,
       &kQ6_K,
       {{"attn_v", &kQ4_K},
        {"ffn_down", &kQ4_K, first_eighth},
        {"attn_output", &kQ4_K},
        {"attn_qkv", &kQ4_K}}},
      {"IQ3_XS",
       22,
       &kIQ3_S,
       &kQ6_K,
       {{"attn_v", &kQ4_K, with_gqa},
        {"attn_qkv", &kIQ3_S},
        {"attn_q", &kIQ3_XXS},
        {"attn_k", &kIQ3_XXS},
        {"ffn_gate", &kIQ3_XXS, middle},
        {"ffn_up", &kIQ3_XXS, middle}}},
      {"IQ3_XXS",
       23,
       &kIQ3_XXS,
       &kQ5_K,
       {{"token_embd", &kIQ3_S},
        {"attn_v", &kQ4_K, with_gqa},
        {"attn_qkv", &kIQ3_XXS},
        {"attn_q", &kIQ2_S},
        {"attn_k", &kIQ2_S},
        {"attn_output", &kIQ3_S}}},
      {"Q2_K",
       10,
       &kQ2_K,
       &kQ6_K,
       {{"attn_v", &kQ4_K, with_gqa},
        {"attn_v", &kQ3_K},
        {"ffn_down", &kQ3_K},
        {"attn_output", &kQ3_K}}},
      {"Q2_K_S",
       21,
       &kQ2_K,
       &kQ6_K,
       {{"attn_v", &kQ4_K, with_gqa}, {"ffn_down", &kQ4_K, first_eighth}}},
      tiny("IQ2_M", 29, kIQ2_S, kIQ3_S, kIQ3_S),
      tiny("IQ2_XS", 20, kIQ2_XS, kQ2_K, kIQ2_XS),
      tiny("IQ2_S", 28, kIQ2_XS, kIQ3_S, kIQ3_S),
      tiny("IQ2_XXS", 19, kIQ2_XXS, kQ2_K, kIQ2_XXS),
      tiny("IQ1_M", 31, kIQ1_M, kQ2_K, kIQ2_XXS),
      tiny("IQ1_S", 24, kIQ1_S, kQ2_K, kIQ2_XXS),
  };
  return kAll;
}

// `format` or, if its blocks do not divide a row, the nearest type in blocks of 32 that is no
// worse.
const Format& for_width(const Format& format, int columns) {
  if (columns % format.block_weights == 0) return format;
  if (columns % 32 != 0) return kF16;
  return &format == &kQ6_K   ? kQ8_0
         : &format == &kQ5_K ? kQ5_1
         : &format == &kQ4_K ? kQ5_0
                             : kIQ4_NL;
}

struct Layout {
  int layers = 0;
  bool is_tied = false;
  bool has_gqa = false;  // GQA of 4 or more, where attn_v is small and sensitive

  bool has(Where where, int layer) const {
    const bool is_middle = layer >= layers / 8 && layer < 7 * layers / 8;
    if (where == Where::first_eighth) return layer < layers / 8;
    if (where == Where::middle) return is_middle;
    if (where == Where::spread) return !is_middle || (layer - layers / 8) % 3 == 2;
    if (where == Where::first_two) return layer < 2;
    return where == Where::all || has_gqa;
  }
};

Layout layout_of(const Checkpoint& checkpoint) {
  Layout layout{.is_tied = !checkpoint.tensors.contains("output.weight")};
  std::map<std::string_view, int64_t> sizes;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    layout.layers = std::max(layout.layers, layer_of(tensor) + 1);
    if (name.ends_with(".weight")) sizes[role_of(tensor)] = tensor.weights();
  }
  layout.has_gqa = sizes["attn_q"] >= 4 * sizes["attn_k"];
  return layout;
}

const Format& format_in(const Mix& mix, const Layout& layout, const Tensor& tensor) {
  const std::string_view role = role_of(tensor);
  if (role == (layout.is_tied ? "token_embd" : "output")) {
    return mix.head->is_integer() && tensor.columns() % mix.head->block_weights != 0 ? kQ8_0
                                                                                     : *mix.head;
  }
  for (const Rule& rule : mix.rules) {
    if (role.starts_with(rule.role) && layout.has(rule.where, layer_of(tensor)))
      return *rule.format;
  }
  return *mix.usual;
}

}  // namespace

bool is_quantized(const Tensor& tensor) {
  if (std::ranges::count_if(tensor.shape, [](int64_t size) { return size > 1; }) < 2 ||
      !tensor.name.ends_with(".weight") || !tensor.format->is_supported()) {
    return false;
  }
  return !contains_any(tensor.name, {"_norm.", "ffn_gate_inp", "position_embd", "token_types",
                                     "conv1d", "conv.conv.", "attn_rel_b", "per_layer_model_proj",
                                     "indexer.", "engram_gate", "time_mix_first", "time_mix_w1",
                                     "time_mix_w2", "time_mix_decay_w", "time_mix_lerp"});
}

std::string_view role_of(const Tensor& tensor) {
  const std::string_view stem = std::string_view(tensor.name).substr(0, tensor.name.rfind('.'));
  const size_t block = stem.find("blk.");
  return block == std::string_view::npos ? stem : stem.substr(stem.find('.', block + 4) + 1);
}

int layer_of(const Tensor& tensor) {
  const size_t block = tensor.name.find("blk.");
  uint16_t layer = 0;
  if (block == std::string::npos) return -1;
  std::from_chars(tensor.name.data() + block + 4, tensor.name.data() + tensor.name.size(), layer);
  return layer;
}

const Mix& mix_named(std::string_view name) {
  std::string plain = upper(name);
  if (plain == "Q3_K" || plain == "Q4_K" || plain == "Q5_K") plain += "_M";
  std::string names;
  for (const Mix& mix : all_mixes()) {
    if (mix.name == plain) return mix;
    names += fmt::format(" {}", mix.name);
  }
  fail("there is no type {}; the names are{}", quote(name), names);
}

int file_type_of(const Mix* mix, const Format& main_format) {
  if (mix != nullptr && mix->usual != nullptr) return mix->file_type;
  const auto mixes = all_mixes();
  const auto found = std::ranges::find(mixes, &main_format, &Mix::usual);
  return found == mixes.end() ? 0 : found->file_type;
}

Choices choose_types(const Checkpoint& checkpoint, const Mix* mix,
                     std::span<const Override> overrides) {
  const Layout layout = layout_of(checkpoint);
  std::vector<bool> is_used(overrides.size());
  Choices choices;
  for (const auto& entry : checkpoint.tensors) {
    const Tensor& tensor = entry.second;
    Choice& choice =
        choices.emplace_back(Choice{&tensor, tensor.format, nullptr, !is_quantized(tensor)});
    if (choice.is_fixed) continue;
    const Format* wanted =
        mix != nullptr && mix->usual != nullptr ? &format_in(*mix, layout, tensor) : tensor.format;
    // A model in MXFP4 was published so, and requantizing to a larger type would only add error.
    if (tensor.format == &kMXFP4 && wanted->is_integer() &&
        wanted->bytes_for(256) >= kMXFP4.bytes_for(256))
      wanted = &kMXFP4;
    for (size_t i = 0; i < overrides.size(); ++i) {
      if (("." + tensor.name).find(overrides[i].part) == std::string::npos) continue;
      if (!std::exchange(choice.is_fixed, true)) wanted = overrides[i].format;
      is_used[i] = true;
    }
    choice.format = &for_width(*wanted, tensor.columns());
    if (choice.format != wanted) choice.unfit = wanted;
  }
  for (size_t i = 0; i < overrides.size(); ++i) {
    if (!is_used[i])
      fail("no tensor that can be quantized has {} in its name", quote(overrides[i].part));
  }
  return choices;
}

}  // namespace puna
