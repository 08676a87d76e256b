#pragma once

#include "base/error.h"
#include "text/grammar/token_trie.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

using Texts = std::vector<std::string>;

enum : Token { kUnknown, kBos, kEnd, kMark, kFirstByte, kFirstPiece = kFirstByte + 256 };

// Four control tokens, a token for each byte, and then `pieces`.
inline TokenTrie vocabulary_of(const Texts& pieces) {
  Metadata::Strings tokens = {"<unk>", "<s>", "</s>", "<m>"};
  Metadata::Integers types = {3, 3, 3, 3};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), 6);
  tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  types.resize(tokens.size(), 1);
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.scores", Metadata::Numbers(tokens.size(), 0));
  metadata.set("tokenizer.ggml.add_space_prefix", false);
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{kBos});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{kEnd});
  return TokenTrie(Tokenizer::from_gguf(metadata));
}

}  // namespace puna
