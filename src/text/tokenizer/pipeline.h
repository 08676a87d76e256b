#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/models/bpe.h"
#include "text/tokenizer/models/word_models.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/tokenizer.h"

namespace puna {

inline constexpr size_t kMaxTokens = size_t{1} << 22;
// The longest token allowed where cost grows with length: added tokens, tries and merges by score.
inline constexpr size_t kMaxTokenBytes = 1024;

// One item of the template for a pair of texts: a token, or one of the two texts.
struct PairPart {
  static constexpr Token kFirstText = -2;
  static constexpr Token kSecondText = -3;

  Token id;
  int type = 0;
};

class Workspaces;

// A tokenizer as data. A loader fills in the stages, the pieces and the special tokens, and
// `prepare` derives the rest.
struct TokenizerPipeline {
  // The stages, in order.
  std::vector<AddedToken> added_tokens;
  std::vector<NormalizerStep> normalizer;
  std::vector<SplitterStep> splitter;
  std::variant<Bpe, LongestMatch, Unigram> model;
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  std::vector<PairPart> pair{{PairPart::kFirstText}, {PairPart::kSecondText, 1}};
  std::string pair_prompt;  // with {query} and {document}; if there is one, it replaces `pair`

  static constexpr size_t kPiecePadding = 16;  // `prepare` adds as many bytes after the last piece
  std::string piece_bytes;
  std::vector<ByteRange> pieces;  // for each id, its range of `piece_bytes`
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> end_tokens;
  InfillTokens infill;  // `prepare` finds the missing ones by their spellings

  AddedTokenFinder raw_finder;
  AddedTokenFinder normalized_finder;
  std::vector<bool> is_control;     // for each id
  std::vector<bool> is_structural;  // for each id
  bool adds_leading_space = false;
  ByteFinder
      doubtful_bytes;  // a text that has none of these loses no character for want of a token
  std::shared_ptr<Workspaces> workspaces;  // of the Tokenizer that holds this

  Token find(std::string_view spelling) const {
    return std::visit([&](const auto& held) { return held.find(spelling); }, model);
  }
  bool is_byte_level() const;
  bool ends_in_byte_level() const;
  std::string_view piece(Token id) const {
    const auto [begin, end] = pieces[size_t(id)];
    return {piece_bytes.data() + begin, end - begin};
  }
  // Fills `pieces` from the vocabulary's spelling of each id. Set the stages first.
  void decode_spellings(std::span<const std::string_view> spellings);
  // Gives an added token its piece, and makes room for its id if that is new.
  void set_added_piece(const AddedToken& token);
  void prepare();
};

}  // namespace puna
