// The input is a JSON schema, and its size picks the options. A walk through the masks must never
// stall and must give JSON, and a schema that may be relaxed must compile.

#include "text/schema/schema.h"

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "text/grammar/matcher.h"
#include "weights/checkpoint/metadata.h"

namespace puna {
namespace {

constexpr Token kEnd = 256;  // the ids before it are the bytes

Tokenizer byte_tokenizer() {
  Metadata::Strings tokens;
  for (int byte = 0; byte < kEnd; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  tokens.emplace_back("</s>");
  Metadata::Integers types(kEnd, 6);
  types.push_back(3);
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers(tokens.size(), 0));
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{kEnd});
  return Tokenizer::from_gguf(metadata);
}

void walk(Matcher matcher, size_t seed, bool is_json) {
  std::minstd_rand random(seed);
  std::string text;
  while (text.size() < 60) {
    const std::span<const uint32_t> mask = matcher.mask();
    std::vector<Token> allowed;
    for (Token token = 0; token <= kEnd; ++token) {
      if (mask[size_t(token) / 32] >> token % 32 & 1) allowed.push_back(token);
    }
    PUNA_ASSERT(!allowed.empty());
    const Token token = allowed[random() % allowed.size()];
    if (token == kEnd) return PUNA_ASSERT(!is_json || Json::accept(text));
    PUNA_ASSERT(matcher.take(token));
    text += char(token);
  }
}

}  // namespace
}  // namespace puna

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace puna;
  static const Tokenizer kTokenizer = byte_tokenizer();
  static const TokenTrie kTokens(kTokenizer);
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
