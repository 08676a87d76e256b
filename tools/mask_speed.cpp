// Puna's side of scripts/compare-masks. It prints the vocabulary as a line of JSON. Then it answers
// each line {"schema" or "gbnf": ..., "replies": [[token, ...], ...]} with a line of timings.

#include <iostream>

#include "base/error.h"
#include "base/json.h"
#include "base/os/system.h"
#include "text/grammar/matcher.h"
#include "text/grammar/parsers/gbnf.h"
#include "text/schema/schema.h"
#include "weights/checkpoint/checkpoint.h"

namespace puna {
namespace {

OrderedJson describe(const Tokenizer& tokenizer) {
  OrderedJson pieces, controls;
  for (Token id = 0; id < tokenizer.size(); ++id) {
    const std::string_view piece = tokenizer.piece(id);
    pieces.push_back(std::vector<uint8_t>(piece.begin(), piece.end()));
    if (tokenizer.is_control(id)) controls.push_back(id);
  }
  if (!tokenizer.eos()) fail("the vocabulary has no EOS token");
  return {{"pieces", pieces}, {"controls", controls}, {"eos", *tokenizer.eos()}};
}

Matcher compile(const OrderedJson& request, const TokenTrie& tokens) {
  Grammar grammar;
  grammar.start = request.contains("gbnf")
                      ? add_gbnf(grammar, request["gbnf"].get<std::string>(), tokens.tokenizer())
                      : SchemaRules(grammar, request.at("schema")).value();
  return {std::move(grammar), tokens};
}

// The time for each token: to find its mask, copy that out, and take it. Null if one is not
// allowed.
OrderedJson follow(Matcher matcher, const std::vector<Token>& reply) {
  std::vector<int64_t> times;
  std::vector<uint32_t> copy;
  for (const Token token : reply) {
    const int64_t start = thread_cpu_nanoseconds();
    const std::span<const uint32_t> mask = matcher.mask();
    copy.assign(mask.begin(), mask.end());
    const bool is_taken = matcher.take(token);
    times.push_back(thread_cpu_nanoseconds() - start);
    PUNA_ASSERT(is_taken == bool(copy.at(size_t(token) / 32) >> token % 32 & 1));
    if (!is_taken) return nullptr;
  }
  return times;
}

OrderedJson answer(const OrderedJson& request, const TokenTrie& tokens) {
  try {
    const int64_t start = thread_cpu_nanoseconds();
    const Matcher matcher = compile(request, tokens);
    OrderedJson result = {{"compile", thread_cpu_nanoseconds() - start}};
    for (const OrderedJson& reply : request.at("replies")) {
      result["replies"].push_back(follow(matcher, reply.get<std::vector<Token>>()));
    }
    return result;
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

void serve(const Path& vocabulary) {
  const TokenTrie tokens(Tokenizer::from_gguf(open_checkpoint(vocabulary).metadata));
  std::cout << to_text(describe(tokens.tokenizer())) << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << to_text(answer(OrderedJson::parse(line), tokens)) << std::endl;
  }
}

}  // namespace
}  // namespace puna

int main(int argc, char** argv) {
  try {
    if (argc != 2) puna::fail("give one argument, a GGUF file with a vocabulary");
    puna::serve(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "mask-speed: " << error.what() << "\n";
    return 1;
  }
}
