#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/marked_text.h"
#include "base/token.h"

namespace puna {

class Metadata;
struct TokenizerPipeline;

struct EncodeOptions {
  // Adds the model's BOS, EOS and the like around the text, but never a second BOS.
  bool add_ends = true;
  // Parses control tokens in the text, as llama.cpp's parse_special does.
  bool special = false;
};

struct TokenPair {
  std::vector<Token> ids;
  std::vector<int> types;  // for each id, the row of the model's token type embedding
};

// The tokens of a fill-in-the-middle prompt. A model may have any of them, or none.
struct InfillTokens {
  std::optional<Token> prefix, suffix, middle, pad, repo, separator;

  bool can_fill() const { return prefix && suffix && middle; }
};

// Text to ids and back. Immutable, so any thread may use it.
class Tokenizer {
 public:
  static Tokenizer from_folder(const Path& folder);
  // The text of a tokenizer.json alone, which names no BOS, EOS or end tokens.
  static Tokenizer from_json(std::string_view json);
  // `family` overrides tokenizer.ggml.pre, when it is not empty.
  static Tokenizer from_gguf(const Metadata& metadata, std::string_view family = {});

  // Encodes raw text, which may be any bytes.
  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  // Encodes a rendered chat. It adds no BOS, and only the template's own bytes, never the user's,
  // become control tokens.
  std::vector<Token> encode_chat(const MarkedText& text) const;
  // Two raw texts as a cross-encoder takes them, with the tokens around and between them.
  TokenPair encode_pair(std::string_view first, std::string_view second) const;
  // A fill-in-the-middle (FIM) prompt. Neither text can produce a control or markup token.
  std::vector<Token> encode_infill(std::string_view prefix, std::string_view suffix) const;
  // The bytes of `text` that encoding leaves out for want of a token, each once and in order.
  std::string bytes_left_out(std::string_view text) const;

  // The bytes that a token stands for in the middle of a text; a control token's spelling. Empty
  // for an id past the vocabulary, as models often have spare rows.
  std::string_view piece(Token token) const;
  // Whether encoding puts a space before the text, which decoding takes off again.
  bool adds_leading_space() const;
  std::string decode(std::span<const Token> tokens) const;

  int size() const;
  bool is_control(Token token) const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Every token that ends a reply, by the model's files.
  std::span<const Token> end_tokens() const;
  const InfillTokens& infill_tokens() const;

 private:
  explicit Tokenizer(TokenizerPipeline pipeline);

  std::shared_ptr<const TokenizerPipeline> pipeline_;
};

}  // namespace puna
