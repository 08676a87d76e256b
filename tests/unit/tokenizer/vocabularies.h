#pragma once

#include <string>
#include <vector>

#include "support/testing.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/checkpoint/metadata.h"

namespace puna {

inline constexpr EncodeOptions kPlain{.add_ends = false};
inline constexpr EncodeOptions kSpecial{.add_ends = false, .special = true};

// GGUF metadata for a small vocabulary. Ids 0 to 255 are the bytes, 256 is <s> and 257 is </s>.
class Vocabulary {
 public:
  enum Type { normal = 1, unknown, control, user_defined, unused, byte };

  static Vocabulary byte_level(const std::string& family) {
    Vocabulary vocabulary("gpt2");
    return vocabulary.set("pre", family);
  }
  static Vocabulary sentencepiece() { return Vocabulary("llama").add("<unk>", unknown).add("▁"); }

  // Each token scores less than those before it.
  Vocabulary& add(const std::string& text, Type type = normal) {
    scores_.push_back(-double(tokens_.size()));
    tokens_.push_back(text);
    types_.push_back(type);
    return *this;
  }

  // Adds the tokens and merges that build `word` from left to right.
  Vocabulary& add_word(const std::string& word, Type type = normal) {
    std::string left;
    for (std::string_view rest = word; !rest.empty();) {
      const std::string right(rest.substr(0, first_character(rest).size));
      rest.remove_prefix(right.size());
      if (!has(right)) add(right);
      if (!left.empty()) merges_.push_back(left + " " + right);
      left += right;
      if (!has(left)) add(left, rest.empty() ? type : normal);
    }
    return *this;
  }

  Vocabulary& set(const std::string& key, Metadata::Value value) {
    settings_.set(key.starts_with("tokenizer.") ? key : "tokenizer.ggml." + key, std::move(value));
    return *this;
  }

  Token id(const std::string& text) const {
    return Token(std::find(tokens_.begin(), tokens_.end(), text) - tokens_.begin());
  }

  Tokenizer load(std::string_view family = {}) const {
    Metadata metadata;
    metadata.set("tokenizer.ggml.tokens", tokens_);
    metadata.set("tokenizer.ggml.token_type", types_);
    metadata.set("tokenizer.ggml.scores", scores_);
    metadata.set("tokenizer.ggml.merges", merges_);
    for (const auto& [key, value] : settings_.entries()) metadata.set(key, value);
    return Tokenizer::from_gguf(metadata, family);
  }

 private:
  explicit Vocabulary(const std::string& model) {
    for (int value = 0; value < 256; ++value) {
      std::string spelling;
      append_byte_level(spelling, std::string(1, char(value)));
      model == "gpt2" ? add(spelling) : add(byte_token(uint8_t(value)), byte);
    }
    add("<s>", control).add("</s>", control);
    set("model", model).set("bos_token_id", int64_t{256}).set("eos_token_id", int64_t{257});
  }

  bool has(const std::string& text) const { return size_t(id(text)) < tokens_.size(); }

  Metadata settings_;
  Metadata::Strings tokens_;
  Metadata::Integers types_;
  Metadata::Numbers scores_;
  Metadata::Strings merges_;
};

inline std::vector<std::string> pieces(const Tokenizer& tokenizer, const std::vector<Token>& ids) {
  std::vector<std::string> result;
  for (const Token id : ids) result.emplace_back(tokenizer.piece(id));
  return result;
}

// The template and the request write the parts by turns.
inline MarkedText chat(std::initializer_list<std::string_view> parts) {
  MarkedText text;
  bool is_request = false;
  for (const std::string_view part : parts) {
    if (is_request) {
      text.from_request.push_back({text.bytes.size(), text.bytes.size() + part.size()});
    }
    text.bytes += part;
    is_request = !is_request;
  }
  return text;
}

}  // namespace puna
