#include "text/tokenizer/bert.h"

#include <cctype>

#include "text/tokenizer/characters.h"
#include "text/tokenizer/unicode_versions.h"

namespace puna {
namespace {

bool is_noise(int32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const std::string_view category = early_category(code);
  return code == 0xFFFD || category == "Cc" || category == "Cf" || category == "Co";
}

bool is_accent(int32_t code) { return early_category(code) == "Mn"; }

bool is_chinese(int32_t code) {
  const auto in = [&](int32_t first, int32_t last) { return code >= first && code <= last; };
  return in(0x3400, 0x4DBF) || in(0x4E00, 0x9FFF) || in(0xF900, 0xFAFF) || in(0x20000, 0x2A6DF) ||
         in(0x2A700, 0x2B81F) || in(0x2B920, 0x2CEAF) || in(0x2F800, 0x2FA1F);
}

}  // namespace

bool is_punctuation(int32_t code) {
  return code < 0x80 ? std::ispunct(code) != 0 : early_category(code)[0] == 'P';
}

void BertNormalizer::add_to(std::vector<NormalizerStep>& steps) const {
  using Kind = NormalizerStep::Kind;
  if (clean_text) {
    steps.push_back({Kind::replace, "", Pattern::character(is_noise)});
    steps.push_back({Kind::replace, " ", Pattern::character(is_space)});
  }
  if (pad_chinese) steps.push_back({Kind::surround, " ", Pattern::character(is_chinese)});
  if (strip_accents) {
    steps.push_back({Kind::nfd});
    steps.push_back({Kind::replace, "", Pattern::character(is_accent)});
  }
  if (lowercase) steps.push_back({Kind::lowercase});
}

void add_bert_splitter(std::vector<SplitterStep>& steps) {
  steps.emplace_back(SplitStep{Pattern::character(is_space), SplitStep::Behavior::removed});
  steps.emplace_back(SplitStep{Pattern::character(is_punctuation)});
}

}  // namespace puna
