#include "tokenizer/pipeline.h"

#include <algorithm>

#include "base/error.h"
#include "tokenizer/characters.h"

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

bool prepends_space(const TokenizerPipeline& pipeline) {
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

}  // namespace

void TokenizerPipeline::decode_spellings(std::span<const std::string_view> spellings) {
  const bool byte_level = std::any_of(splitter.begin(), splitter.end(), [](const auto& step) {
    return std::holds_alternative<ByteLevelStep>(step);
  });
  const std::string_view mark = space_mark(*this);
  pieces.reserve(spellings.size());
  for (const std::string_view spelling : spellings) {
    const size_t begin = piece_bytes.size();
    if (byte_level) {
      append_from_byte_level(piece_bytes, spelling);
    } else if (const auto byte = byte_of_token(spelling); byte && model.options().byte_fallback) {
      piece_bytes += *byte;
    } else {
      append_unmarked(piece_bytes, spelling, mark);
    }
    pieces.push_back({begin, piece_bytes.size()});
  }
}

void TokenizerPipeline::set_added_piece(const AddedToken& token) {
  const size_t begin = piece_bytes.size();
  const bool is_markup = token.special || looks_structural(token.text);
  append_unmarked(piece_bytes, token.text, is_markup ? " " : space_mark(*this));
  if (size_t(token.id) >= pieces.size()) pieces.resize(size_t(token.id) + 1);
  pieces[size_t(token.id)] = {begin, piece_bytes.size()};
}

void TokenizerPipeline::prepare() {
  std::sort(end_tokens.begin(), end_tokens.end());
  end_tokens.erase(std::unique(end_tokens.begin(), end_tokens.end()), end_tokens.end());
  adds_leading_space = prepends_space(*this);
  is_control.resize(pieces.size());
  is_structural.resize(pieces.size());

  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken token : added_tokens) {
    if (token.text.size() > kMaxTokenBytes) {
      fail("added token {} is over the limit of {} bytes", quote(token.text), kMaxTokenBytes);
    }
    token.structural = token.special || looks_structural(token.text) || token.id == bos ||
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
