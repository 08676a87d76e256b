#include "tokenizer/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "tokenizer/pipeline.h"

namespace puna {
namespace {

// Takes one text through the stages.
class Encoding {
 public:
  Encoding(const TokenizerPipeline& pipeline, TextKind kind)
      : pipeline_(pipeline),
        kind_(kind),
        model_(pipeline.model, kind == TextKind::chat ? &pipeline.is_structural : nullptr, ids_) {}

  std::vector<Token> run(std::string_view text, std::string_view from_request) && {
    around_added_tokens(pipeline_.raw_finder, text, from_request, [&](size_t begin, size_t size) {
      Passage passage{std::string(text.substr(begin, size)), {}, begin == 0};
      if (!from_request.empty()) passage.from_request = from_request.substr(begin, size);
      add_passage(passage);
    });
    return std::move(ids_);
  }

 private:
  // Adds the tokens that `finder` finds, and calls `add_between` for the text around them.
  template <class AddBetween>
  void around_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                           std::string_view from_request, AddBetween add_between) {
    size_t at = 0;
    for (const auto& match : finder.find_all(text, from_request, kind_)) {
      if (at < match.begin) add_between(at, match.begin - at);
      ids_.push_back(match.id);
      at = match.end;
    }
    if (at < text.size()) add_between(at, text.size() - at);
  }

  void add_passage(Passage& passage) {
    normalize(pipeline_.normalizer, passage);
    const std::string_view text = passage.bytes;
    around_added_tokens(pipeline_.normalized_finder, text, passage.from_request,
                        [&](size_t begin, size_t size) {
                          add_words(text.substr(begin, size), passage.starts_text && begin == 0);
                        });
  }

  void add_words(std::string_view text, bool starts_text) {
    words_.split(pipeline_.splitter, text, starts_text);
    for (size_t i = 0; i < words_.size(); ++i) model_.add_word(words_[i]);
  }

  const TokenizerPipeline& pipeline_;
  TextKind kind_;
  std::vector<Token> ids_;
  Words words_;
  Bpe::Encoder model_;
};

}  // namespace

Tokenizer::Tokenizer(TokenizerPipeline pipeline) {
  pipeline.prepare();
  pipeline_ = std::make_shared<TokenizerPipeline>(std::move(pipeline));
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  const TextKind kind = options.special ? TextKind::with_special_tokens : TextKind::plain;
  std::vector<Token> ids = Encoding(*pipeline_, kind).run(text, {});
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
  return Encoding(*pipeline_, TextKind::chat).run(text.bytes, from_request);
}

std::string_view Tokenizer::piece(Token token) const {
  return token >= 0 && token < size() ? pipeline_->piece(token) : std::string_view();
}

bool Tokenizer::adds_leading_space() const { return pipeline_->adds_leading_space; }

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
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

}  // namespace puna
