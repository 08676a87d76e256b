#include "text/tokenizer/bert.h"

namespace puna {

void BertNormalizer::add_to(std::vector<NormalizerStep>& steps) const {
  using Kind = NormalizerStep::Kind;
  if (clean_text) {
    steps.push_back({Kind::replace, "", Pattern::character(kIsNoise)});
    steps.push_back({Kind::replace, " ", Pattern::character(kIsOddSpace)});
  }
  if (pad_chinese) steps.push_back({Kind::surround, " ", Pattern::character(kIsChinese)});
  if (strip_accents) {
    steps.push_back({Kind::nfd});
    steps.push_back({Kind::replace, "", Pattern::character(kIsAccent)});
  }
  if (lowercase) steps.push_back({Kind::lowercase});
}

}  // namespace puna
