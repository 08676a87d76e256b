#pragma once

#include <vector>

#include "text/tokenizer/normalizer.h"

// The `tokenizers` library's BertNormalizer, as steps.

namespace puna {

struct BertNormalizer {
  bool clean_text = true;
  bool pad_chinese = true;
  bool strip_accents = true;
  bool lowercase = true;

  void add_to(std::vector<NormalizerStep>& steps) const;
};

}  // namespace puna
