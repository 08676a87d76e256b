#pragma once

#include <vector>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/splitter.h"

// The `tokenizers` library's BertNormalizer and BertPreTokenizer, as steps.

namespace puna {

struct BertNormalizer {
  bool clean_text = true;
  bool pad_chinese = true;
  bool strip_accents = true;
  bool lowercase = true;

  void add_to(std::vector<NormalizerStep>& steps) const;
};

void add_bert_splitter(std::vector<SplitterStep>& steps);

// As its Punctuation pre-tokenizer has it too: ASCII's symbols count.
bool is_punctuation(int32_t code);

}  // namespace puna
