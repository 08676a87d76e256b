// Tries JSON schemas on a vocabulary of single bytes. Each line of input is a request, and gets a
// line in reply. Only "schema" is needed.
//
//   {"schema": {...}, "texts": ["1"], "walks": 10, "seed": 0, "relaxes": false, "any_order": false}
//   {"compile_us": 80, "relaxed": [], "admitted": [true], "bytes_taken": [1], "walks": ["7"],
//    "dead_ends": []}
//   {"error": "..."}
//
// A walk that does not end within its limit is null.

#include <chrono>
#include <iostream>
#include <random>

#include "base/error.h"
#include "base/json.h"
#include "text/grammar/matcher.h"
#include "text/schema/schema.h"
#include "weights/checkpoint/metadata.h"

namespace puna {
namespace {

constexpr Token kEnd = 256;  // the ids before it are the bytes
constexpr size_t kLongestWalk = 4000;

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

// Even weights would give long strings of rare characters, and little structure. The longer a walk
// is, the more it leans to what closes a value.
double weight_of(Token token, size_t length) {
  const double haste = 1 + double(length * length) / 4000;
  if (token == kEnd || token == '}' || token == ']') return 10 * haste;
  if (token == '"') return 20 * haste;
  if (token == ',' || token == '\\' || token == '@' || token == ':') return 10;
  if (token == '0' || token == '9' || token == '.' || token == '-') return 3;
  return token < 128 ? 1 : 0.1;
}

// Adds one random text to the reply's walks, or to its dead ends.
void walk(Matcher matcher, std::mt19937_64& random, OrderedJson& reply) {
  std::string text;
  while (text.size() < kLongestWalk) {
    const std::span<const uint32_t> mask = matcher.mask();
    Token chosen = -1;
    double total = 0;
    for (Token token = 0; token <= kEnd; ++token) {
      if ((mask[size_t(token) / 32] >> token % 32 & 1) == 0) continue;
      const double weight = weight_of(token, text.size());
      total += weight;
      if (double(random() >> 11) * 0x1p-53 * total < weight) chosen = token;
    }
    if (chosen < 0 || !matcher.take(chosen)) return reply["dead_ends"].push_back(text);
    if (chosen == kEnd) return reply["walks"].push_back(text);
    text += char(chosen);
  }
  reply["walks"].push_back(nullptr);
}

OrderedJson answer(const OrderedJson& request, const TokenTrie& tokens) {
  const auto start = std::chrono::steady_clock::now();
  Grammar grammar;
  SchemaRules rules(grammar, request.at("schema"),
                    {request.value("relaxes", false), request.value("any_order", false)});
  grammar.start = rules.value();
  const Matcher matcher(std::move(grammar), tokens);
  const auto time = std::chrono::steady_clock::now() - start;

  const OrderedJson none = OrderedJson::array();
  OrderedJson reply = {{"compile_us", time / std::chrono::microseconds(1)},
                       {"relaxed", rules.relaxed()},
                       {"admitted", none},
                       {"bytes_taken", none},
                       {"walks", none},
                       {"dead_ends", none}};
  for (const OrderedJson& text : request.value("texts", none)) {
    Matcher copy = matcher;
    const std::string_view bytes = text.get_ref<const std::string&>();
    size_t taken = 0;
    while (taken < bytes.size() && copy.take(Token(uint8_t(bytes[taken])))) ++taken;
    reply["admitted"].push_back(taken == bytes.size() && copy.is_match());
    reply["bytes_taken"].push_back(taken);
  }
  std::mt19937_64 random(request.value("seed", uint64_t{0}));
  for (int i = 0; i < request.value("walks", 0); ++i) walk(matcher, random, reply);
  return reply;
}

}  // namespace
}  // namespace puna

int main() {
  using namespace puna;
  const Tokenizer tokenizer = byte_tokenizer();
  const TokenTrie tokens(tokenizer);
  for (std::string line; std::getline(std::cin, line);) {
    OrderedJson reply;
    try {
      reply = answer(parse_ordered_json(line, "the request"), tokens);
    } catch (const Error& error) {
      reply = {{"error", error.what()}};
    } catch (const OrderedJson::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << to_text(reply) << std::endl;
  }
}
