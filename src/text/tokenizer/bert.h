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

// Punctuation as BERT and the Punctuation pre-tokenizer define it, which includes ASCII symbols.
bool is_punctuation(int32_t code);

}  // namespace puna
