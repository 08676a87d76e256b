#include "weights/checkpoint/old_vocabulary.h"

#include <array>
#include <optional>

#include "base/error.h"

namespace puna {
namespace {

enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

constexpr std::array<std::string_view, 3> kFirstTokens = {"<unk>", "<s>", "</s>"};
constexpr float kScoreOfAdded = -1000;

std::string byte_name(size_t byte) { return fmt::format("<0x{:02X}>", byte); }

// Where the 256 tokens for bytes begin. The first converter wrote U+FFFD for those above ASCII.
std::optional<size_t> first_byte_token(std::span<const OldToken> tokens) {
  const auto spells = [](const std::string& text, size_t byte) {
    return (text.size() == 1 && uint8_t(text[0]) == byte) || (byte > 0x7F && text == "\uFFFD") ||
           (text.starts_with("<0x") && text == byte_name(byte));
  };
  for (size_t first = 0; first + 256 <= tokens.size(); ++first) {
    size_t byte = 0;
    while (byte < 256 && spells(tokens[first + byte].text, byte)) ++byte;
    if (byte == 256) return first;
  }
  return std::nullopt;
}

// The tokens of added_tokens.json come last, with one score.
size_t find_added(std::span<const OldToken> tokens) {
  size_t first = tokens.size();
  while (first > 0 && tokens[first - 1].score == kScoreOfAdded) --first;
  return first > 0 ? first : tokens.size();
}

std::string with_space_marks(std::string_view text) {
  std::string marked;
  for (const char byte : text)
    marked += byte == ' ' ? std::string_view("\u2581") : std::string_view(&byte, 1);
  return marked;
}

// A score for a file that has none: Llama's ids are in merge order, but runs of spaces merge last.
double score_by_id(size_t id, std::string_view text) {
  return text.find_first_not_of(' ') == text.npos ? -1e9 : -double(id);
}

}  // namespace

void take_old_vocabulary(const OldFile& file, Metadata& metadata, Metadata::Strings& notes) {
  const std::vector<OldToken>& old = file.tokens;
  const std::optional<size_t> bytes = first_byte_token(old);
  if (!bytes && !old[1].text.empty() && old[1].text != kFirstTokens[1]) {
    metadata.set("tokenizer.ggml.model", std::string("none"));
    notes.emplace_back(
        "The file's vocabulary is not SentencePiece's, and it has no merges, so the model takes "
        "only token ids.");
    return;
  }
  const size_t added = find_added(old);
  const bool has_scores = file.header.container != Container::ggml;
  if (!has_scores) {
    notes.emplace_back(
        "The file has no token scores, so tokens merge in the order of their ids, as Llama's do.");
  }

  Metadata::Strings tokens;
  Metadata::Integers types;
  Metadata::Numbers scores;
  const auto add = [&](std::string text, TokenType type) {
    tokens.push_back(std::move(text));
    types.push_back(type);
  };
  for (size_t id = 0; id < old.size(); ++id) {
    const std::string& text = old[id].text;
    if (id < kFirstTokens.size()) {
      add(std::string(kFirstTokens[id]), id == 0 ? kUnknown : kControl);
    } else if (bytes && id >= *bytes && id < *bytes + 256) {
      add(byte_name(id - *bytes), kByte);
    } else if (text.empty()) {
      add(fmt::format("[PAD{}]", id), kUnused);  // a control token, whose spelling is lost
    } else if (id >= added) {
      add(text, kUserDefined);
    } else {
      add(with_space_marks(text), kNormal);
    }
    scores.push_back(has_scores || types.back() != kNormal ? old[id].score : score_by_id(id, text));
  }
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.scores", std::move(scores));
  metadata.set("tokenizer.ggml.unknown_token_id", int64_t{0});
  metadata.set("tokenizer.ggml.bos_token_id", int64_t{1});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{2});
}

}  // namespace puna
