#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/encoding.h"
#include "text/tokenizer/pipeline.h"

namespace puna {
namespace {

MarkedText fill_prompt(std::string_view prompt, std::string_view query, std::string_view document) {
  MarkedText text;
  const auto fill = [&](std::string_view slot, std::string_view with) {
    if (!prompt.starts_with(slot)) return false;
    prompt.remove_prefix(slot.size());
    text.from_request.push_back({text.bytes.size(), text.bytes.size() + with.size()});
    text.bytes += with;
    return true;
  };
  while (!prompt.empty()) {
    if (fill("{query}", query) || fill("{document}", document)) continue;
    text.bytes += prompt[0];
    prompt.remove_prefix(1);
  }
  return text;
}

}  // namespace

Tokenizer::Tokenizer(TokenizerPipeline pipeline) {
  pipeline.prepare();
  pipeline.workspaces = make_workspaces();
  pipeline_ = std::make_shared<TokenizerPipeline>(std::move(pipeline));
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  const TextKind kind = options.special ? TextKind::with_special_tokens : TextKind::plain;
  std::vector<Token> ids = encode_text(*pipeline_, kind, text).ids;
  if (!options.add_ends) return ids;

  const std::vector<Token>& prefix = pipeline_->prefix;
  const bool has_prefix =
      ids.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), ids.begin());
  if (!has_prefix) ids.insert(ids.begin(), prefix.begin(), prefix.end());
  ids.insert(ids.end(), pipeline_->suffix.begin(), pipeline_->suffix.end());
  return ids;
}

std::vector<Token> Tokenizer::encode_chat(const MarkedText& text) const {
  std::string from_request(text.bytes.size(), false);
  for (const auto [begin, end] : text.from_request) {
    PUNA_ASSERT(begin <= end && end <= text.bytes.size());
    std::fill_n(from_request.data() + begin, end - begin, true);
  }
  return encode_text(*pipeline_, TextKind::chat, text.bytes, from_request).ids;
}

TokenPair Tokenizer::encode_pair(std::string_view first, std::string_view second) const {
  TokenPair pair;
  if (!pipeline_->pair_prompt.empty()) {
    pair.ids = encode_chat(fill_prompt(pipeline_->pair_prompt, first, second));
    pair.types.resize(pair.ids.size());
    return pair;
  }
  if (pipeline_->pair.empty()) fail("the tokenizer has no single template for a pair of texts");
  for (const auto [id, type] : pipeline_->pair) {
    const std::vector<Token> ids =
        id >= 0 ? std::vector{id}
                : encode(id == PairPart::kFirstText ? first : second, {.add_ends = false});
    pair.ids.insert(pair.ids.end(), ids.begin(), ids.end());
    pair.types.resize(pair.ids.size(), type);
  }
  return pair;
}

std::vector<Token> Tokenizer::encode_infill(std::string_view prefix,
                                            std::string_view suffix) const {
  const InfillTokens& infill = pipeline_->infill;
  if (!infill.can_fill()) {
    fail("the model has no fill-in-the-middle tokens, such as <|fim_prefix|>; use a code model");
  }
  const auto as_text = [&](const std::string& text) {
    return encode_chat({text, {{0, text.size()}}});
  };
  std::vector<Token> after = as_text(std::string(suffix));
  if (adds_leading_space()) {
    // The suffix must not gain a space, so a character that merges with nothing takes it.
    const std::string decoy = "☺";
    const std::vector<Token> head = as_text(decoy);
    const std::vector<Token> all = as_text(decoy + std::string(suffix));
    const auto [in_head, rest] = std::ranges::mismatch(head, all);
    if (in_head == head.end()) after.assign(rest, all.end());
  }
  std::vector<Token> ids = pipeline_->prefix;
  ids.push_back(*infill.prefix);
  std::ranges::copy(as_text(std::string(prefix)), std::back_inserter(ids));
  ids.push_back(*infill.suffix);
  std::ranges::copy(after, std::back_inserter(ids));
  ids.push_back(*infill.middle);
  return ids;
}

std::string Tokenizer::bytes_left_out(std::string_view text) const {
  if (pipeline_->doubtful_bytes.find(text, 0) == text.size()) return {};
  // Characters are left out one by one, so each needs encoding only once.
  StringMap seen;
  std::string characters;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, character_at(text, 0).size);
    text.remove_prefix(character.size());
    if (seen.find(character) != StringMap::kAbsent) continue;
    seen.set(character, 0);
    characters += character;
  }
  const std::string left_out = encode_text(*pipeline_, TextKind::plain, characters).left_out;
  std::string bytes;
  if (pipeline_->is_byte_level()) {
    append_from_byte_level(bytes, left_out);
  } else {
    bytes = left_out;
  }
  const std::set<uint8_t> distinct(bytes.begin(), bytes.end());
  return {distinct.begin(), distinct.end()};
}

std::string_view Tokenizer::piece(Token token) const {
  return token >= 0 && token < size() ? pipeline_->piece(token) : std::string_view();
}

bool Tokenizer::adds_leading_space() const { return pipeline_->adds_leading_space; }

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  // Most pieces are short, and a copy of a fixed size takes no branch on their length.
  constexpr size_t kShort = TokenizerPipeline::kPiecePadding;
  size_t size = 0;
  for (const Token token : tokens) size += piece(token).size();
  std::string text(size + kShort, '\0');
  char* end = text.data();
  for (const Token token : tokens) {
    const std::string_view bytes = piece(token);
    if (bytes.size() > kShort) {
      std::memcpy(end, bytes.data(), bytes.size());
    } else if (!bytes.empty()) {
      std::memcpy(end, bytes.data(), kShort);
    }
    end += bytes.size();
  }
  text.resize(size);
  if (adds_leading_space() && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

int Tokenizer::size() const { return int(pipeline_->pieces.size()); }

bool Tokenizer::is_control(Token token) const {
  return token >= 0 && token < size() && pipeline_->is_control[size_t(token)];
}

std::optional<Token> Tokenizer::bos() const { return pipeline_->bos; }

std::optional<Token> Tokenizer::eos() const { return pipeline_->eos; }

std::span<const Token> Tokenizer::end_tokens() const { return pipeline_->end_tokens; }

const InfillTokens& Tokenizer::infill_tokens() const { return pipeline_->infill; }

}  // namespace puna
