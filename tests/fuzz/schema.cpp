// The input is a JSON schema, and its size picks the options. A walk through the masks must never
// stall and must give JSON, and a schema that may be relaxed must compile.

#include "text/schema/schema.h"

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "grammar/vocabulary.h"
#include "text/grammar/matcher.h"

namespace puna {
namespace {

void walk(Matcher matcher, size_t seed, bool is_json) {
  std::minstd_rand random(seed);
  std::string text;
  while (text.size() < 60) {
    const std::span<const uint32_t> mask = matcher.mask();
    std::vector<Token> allowed;
    for (Token token = 0; token < kFirstPiece; ++token) {
      if (mask[size_t(token) / 32] >> token % 32 & 1) allowed.push_back(token);
    }
    PUNA_ASSERT(!allowed.empty());
    const Token token = allowed[random() % allowed.size()];
    if (token == kEnd) return PUNA_ASSERT(!is_json || Json::accept(text));
    PUNA_ASSERT(matcher.take(token));
    text += char(token - kFirstByte);
  }
}

}  // namespace
}  // namespace puna

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace puna;
  static const TokenTrie kTokens = vocabulary_of({});
  OrderedJson json;
  try {
    json = parse_ordered_json({reinterpret_cast<const char*>(data), size}, "the schema");
  } catch (const Error&) {
    return 0;
  }
  Grammar grammar;
  SchemaOptions options{.relaxes = (size & 1) != 0, .any_order = (size & 2) != 0};
  if (size % 3 == 0) options.raw_strings = RawStrings{grammar.text("<q>"), "<q>"};
  bool must_succeed = options.relaxes;
  try {
    SchemaRules rules(grammar, json, options);
    if (size % 5 == 0) rules.properties();
    grammar.start = size % 7 == 0 ? rules.object() : rules.value();
    must_succeed = false;
    walk(Matcher(std::move(grammar), kTokens), size, !options.raw_strings);
  } catch (const Refusal&) {
    if (must_succeed) throw;
  }
  return 0;
}
