// Reads a stored table of continuations, and drafts from it and teaches it as a reply would.
#include <cmath>

#include "base/error.h"
#include "runtime/speculation/continuation_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int kVocabulary = 1000;
  auto table = puna::ContinuationTable::parse({data, size}, kVocabulary, 0);
  if (!table) return 0;
  const std::vector<puna::Token> context = {1, 2, 3};
  table->learn(context, std::vector<puna::Continuation>{{4, 1}});
  table->grow();
  for (const auto& [token, probability] : table->predict(context))
    PUNA_ASSERT(token >= 0 && token < kVocabulary && probability >= 0 &&
                std::isfinite(probability));
  return 0;
}
