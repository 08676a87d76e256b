#include "text/tokenizer/pipeline.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

// What the stages write for a space.
std::string_view space_mark(const TokenizerPipeline& pipeline) {
  for (const SplitterStep& step : pipeline.splitter) {
    if (const auto* marker = std::get_if<MarkSpacesStep>(&step)) return marker->mark;
  }
  for (const NormalizerStep& step : pipeline.normalizer) {
    if (step.text == kSpaceMark) return kSpaceMark;
  }
  return " ";
}

// WordPiece's prefix for tokens inside a word, such as "##"; empty for other models.
std::string_view continuation(const TokenizerPipeline& pipeline) {
  const auto* model = std::get_if<LongestMatch>(&pipeline.model);
  return model != nullptr ? model->continuation : std::string_view();
}

bool has_byte_fallback(const TokenizerPipeline& pipeline) {
  if (const auto* bpe = std::get_if<Bpe>(&pipeline.model)) return bpe->options().byte_fallback;
  const auto* unigram = std::get_if<Unigram>(&pipeline.model);
  return unigram != nullptr && unigram->has_byte_fallback();
}

bool prepends_space(const TokenizerPipeline& pipeline) {
  if (!continuation(pipeline).empty()) return true;
  for (const NormalizerStep& step : pipeline.normalizer) {
    const bool is_space = step.text == " " || step.text == space_mark(pipeline);
    if (step.kind == NormalizerStep::Kind::prepend && is_space) return true;
  }
  for (const SplitterStep& step : pipeline.splitter) {
    const auto* marker = std::get_if<MarkSpacesStep>(&step);
    if (marker != nullptr && marker->prefix != MarkSpacesStep::Prefix::no_word) return true;
  }
  return false;
}

void append_unmarked(std::string& out, std::string_view spelling, std::string_view mark) {
  for (size_t at; (at = spelling.find(mark)) != spelling.npos;) {
    out.append(spelling.substr(0, at)).push_back(' ');
    spelling.remove_prefix(at + mark.size());
  }
  out += spelling;
}

void find_infill_tokens(TokenizerPipeline& pipeline) {
  const auto find = [&](std::optional<Token>& role, std::initializer_list<const char*> spellings) {
    for (const char* text : spellings) {
      const auto added = std::ranges::find(pipeline.added_tokens, text, &AddedToken::text);
      const Token id = added != pipeline.added_tokens.end() ? added->id : pipeline.find(text);
      if (!role && id != kNoToken) role = id;
    }
  };
  InfillTokens& infill = pipeline.infill;
  find(infill.prefix, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>",
                       "▁<PRE>", "<PRE>", "<|code_prefix|>", "<|prefix|>"});
  find(infill.suffix, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>",
                       "<SUF>", "<|code_suffix|>", "<|suffix|>"});
  find(infill.middle, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>",
                       "<MID>", "<|code_middle|>", "<|middle|>"});
  if (!infill.can_fill()) return;
  find(infill.pad, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<PAD>"});
  find(infill.repo,
       {"<|repo_name|>", "<|fim_repo|>", "<fim-repo>", "<repo_name>", "<reponame>", "<REPO>"});
  find(infill.separator, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"});
  std::optional<Token> end;
  find(end, {"▁<EOT>"});
  for (const auto id : {infill.pad, infill.repo, infill.separator, end}) {
    if (id) pipeline.end_tokens.push_back(*id);
  }
  for (const auto id : {infill.prefix, infill.suffix, infill.middle, end}) {
    if (id) pipeline.is_structural[size_t(*id)] = true;
  }
}

ByteFinder find_doubtful_bytes(const TokenizerPipeline& pipeline) {
  ByteFinder bytes;
  const auto* bpe = std::get_if<Bpe>(&pipeline.model);
  if (bpe == nullptr || bpe->options().unknown != kNoToken) return bytes;
  const bool takes_bytes = bpe->options().takes_bytes;
  const bool changes_bytes =
      !pipeline.normalizer.empty() || std::ranges::any_of(pipeline.splitter, [](const auto& step) {
        return std::holds_alternative<MarkSpacesStep>(step);
      });
  bool lacks_any = false;
  for (int byte = 0; byte < 256; ++byte) lacks_any |= !bpe->has_byte_level_token(uint8_t(byte));
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_doubtful = changes_bytes ? lacks_any : !bpe->has_byte_level_token(uint8_t(byte));
    if (!takes_bytes || is_doubtful) bytes.add(uint8_t(byte));
  }
  return bytes;
}

}  // namespace

bool TokenizerPipeline::ends_in_byte_level() const {
  return !splitter.empty() && std::holds_alternative<ByteLevelStep>(splitter.back());
}

bool TokenizerPipeline::is_byte_level() const {
  return std::any_of(splitter.begin(), splitter.end(),
                     [](const auto& step) { return std::holds_alternative<ByteLevelStep>(step); });
}

void TokenizerPipeline::decode_spellings(std::span<const std::string_view> spellings) {
  const bool byte_level = is_byte_level();
  const bool byte_fallback = has_byte_fallback(*this);
  const std::string_view inside = continuation(*this);
  const std::string_view mark = space_mark(*this);
  pieces.reserve(spellings.size());
  for (const std::string_view spelling : spellings) {
    const size_t begin = piece_bytes.size();
    if (byte_level) {
      append_from_byte_level(piece_bytes, spelling);
    } else if (const auto byte = byte_of_token(spelling); byte && byte_fallback) {
      piece_bytes += *byte;
    } else if (!inside.empty()) {
      const bool continues = spelling.starts_with(inside);
      piece_bytes.append(continues ? "" : " ")
          .append(spelling.substr(continues ? inside.size() : 0));
    } else {
      append_unmarked(piece_bytes, spelling, mark);
    }
    pieces.push_back({begin, piece_bytes.size()});
  }
}

void TokenizerPipeline::set_added_piece(const AddedToken& token) {
  const size_t begin = piece_bytes.size();
  const bool is_markup = token.special || looks_structural(token.text);
  if (!token.special && !continuation(*this).empty()) piece_bytes += ' ';
  append_unmarked(piece_bytes, token.text, is_markup ? " " : space_mark(*this));
  if (size_t(token.id) >= pieces.size()) pieces.resize(size_t(token.id) + 1);
  pieces[size_t(token.id)] = {begin, piece_bytes.size()};
}

void TokenizerPipeline::prepare() {
  piece_bytes.append(kPiecePadding, '\0');
  is_control.resize(pieces.size());
  is_structural.resize(pieces.size());
  find_infill_tokens(*this);
  std::sort(end_tokens.begin(), end_tokens.end());
  end_tokens.erase(std::unique(end_tokens.begin(), end_tokens.end()), end_tokens.end());
  adds_leading_space = prepends_space(*this);
  doubtful_bytes = find_doubtful_bytes(*this);

  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken token : added_tokens) {
    if (token.text.size() > kMaxTokenBytes) {
      fail("added token {} is over the limit of {} bytes", quote(token.text), kMaxTokenBytes);
    }
    token.structural = token.special || looks_structural(token.text) || token.id == bos ||
                       is_structural[size_t(token.id)] ||
                       std::binary_search(end_tokens.begin(), end_tokens.end(), token.id);
    if (token.special) is_control[size_t(token.id)] = true;
    if (token.structural) is_structural[size_t(token.id)] = true;
    if (token.normalized) {
      Passage passage{token.text};
      normalize(normalizer, passage);
      token.text = passage.bytes;
    }
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  raw_finder = AddedTokenFinder(std::move(raw));
  normalized_finder = AddedTokenFinder(std::move(normalized));
}

}  // namespace puna
