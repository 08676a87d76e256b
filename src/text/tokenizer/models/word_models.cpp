#include "text/tokenizer/models/word_models.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/pipeline.h"

namespace puna {
namespace {

constexpr double kUnknownPenalty = 10;  // SentencePiece's

bool has_more_characters(std::string_view text, size_t limit) {
  if (text.size() <= limit) return false;
  for (; limit > 0 && !text.empty(); --limit) text.remove_prefix(first_character(text).size);
  return !text.empty();
}

[[noreturn]] void refuse(std::string_view text) {
  fail("the vocabulary has no token for the start of {}, and no unknown token", quote(text));
}

}  // namespace

SpellingTrie::SpellingTrie(size_t expected_tokens)
    : edges_(std::bit_ceil(2 * expected_tokens + 16)) {}

SpellingTrie::Node SpellingTrie::add_child(Node parent, char byte) {
  const auto node = Node(nodes_.size());
  if (node >> kNodeBits != 0) fail("the vocabulary is over the limit of 256 MiB");
  nodes_.emplace_back();
  if (node == parent + 1) {
    nodes_[size_t(parent)].next_byte = uint8_t(byte);
    return node;
  }
  if (++edge_count_ * 2 > edges_.size()) {
    for (const uint64_t edge : std::exchange(edges_, std::vector<uint64_t>(edges_.size() * 2))) {
      if (edge != 0) edges_[locate(edge >> kNodeBits)] = edge;
    }
  }
  const uint64_t key = key_of(parent, byte);
  edges_[locate(key)] = key << kNodeBits | uint64_t(node);
  nodes_[size_t(parent)].has_edges = true;
  return node;
}

void SpellingTrie::add(std::string_view spelling, Token id) {
  if (spelling.size() > kMaxTokenBytes) {
    fail("token {} is over the limit of {} bytes", quote(spelling), kMaxTokenBytes);
  }
  Node node = kRoot;
  for (const char byte : spelling) {
    const Node known = child(node, byte);
    node = known >= 0 ? known : add_child(node, byte);
  }
  if (node != kRoot) nodes_[size_t(node)].token = id;
}

SpellingTrie::Node SpellingTrie::walk(std::string_view text) const {
  Node node = kRoot;
  for (size_t i = 0; i < text.size() && node >= 0; ++i) node = child(node, text[i]);
  return node;
}

Token SpellingTrie::find(std::string_view spelling) const {
  const Node node = walk(spelling);
  return node < 0 ? kNoToken : nodes_[size_t(node)].token;
}

void LongestMatch::encode(std::string_view word, const std::vector<bool>* forbidden,
                          std::vector<Token>& out) const {
  if (has_more_characters(word, max_word_characters)) return out.push_back(unknown);
  const size_t first = out.size();
  const SpellingTrie::Node inside = vocabulary.walk(continuation);
  for (SpellingTrie::Node start = SpellingTrie::kRoot; !word.empty(); start = inside) {
    std::pair<size_t, Token> longest{0, kNoToken};
    vocabulary.each_prefix(start, word, forbidden, [&](size_t size, Token id) {
      longest = {size, id};
    });
    if (longest.second == kNoToken) {
      if (unknown == kNoToken) refuse(word);
      out.resize(first);
      return out.push_back(unknown);
    }
    out.push_back(longest.second);
    word.remove_prefix(longest.first);
  }
}

Unigram::Unigram(SpellingTrie vocabulary, std::vector<double> scores, Token unknown,
                 bool byte_fallback)
    : vocabulary_(std::move(vocabulary)),
      scores_(std::move(scores)),
      unknown_(unknown),
      byte_fallback_(byte_fallback) {
  if (!scores_.empty()) unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
}

void Unigram::encode(std::string_view word, const std::vector<bool>* forbidden,
                     std::vector<Token>& out) const {
  // Viterbi: for each position, the last token of the best path to it.
  struct Step {
    double score = 0;
    uint32_t size = 0;    // 0 until there is a way
    Token id = kNoToken;  // none for an unknown character
  };
  std::vector<Step> best(word.size() + 1);
  for (size_t at = 0; at < word.size();) {
    const auto offer = [&](size_t size, Token id, double score) {
      const Step step{best[at].score + score, uint32_t(size), id};
      Step& held = best[at + size];
      if (held.size == 0 || step.score > held.score) held = step;
    };
    const size_t character = character_at(word, at).size;
    bool is_known = false;
    vocabulary_.each_prefix(SpellingTrie::kRoot, word.substr(at), forbidden,
                            [&](size_t size, Token id) {
                              offer(size, id, scores_[size_t(id)]);
                              is_known |= size == character;
                            });
    if (!is_known) offer(character, kNoToken, unknown_score_);
    at += character;
  }

  const size_t first = out.size();
  const auto is_unknown = [&](size_t end) {
    return best[end].id == kNoToken || best[end].id == unknown_;
  };
  for (size_t end = word.size(); end > 0;) {
    size_t begin = end - best[end].size;
    if (is_unknown(end)) {
      while (begin > 0 && is_unknown(begin)) begin -= best[begin].size;
      add_unknown(word.substr(begin, end - begin), out);
    } else {
      out.push_back(best[end].id);
    }
    end = begin;
  }
  std::reverse(out.begin() + ptrdiff_t(first), out.end());
}

// From the last byte to the first, as `encode` goes.
void Unigram::add_unknown(std::string_view text, std::vector<Token>& out) const {
  const auto token_of = [&](char byte) { return find(byte_token(uint8_t(byte))); };
  if (byte_fallback_ && find(text) == kNoToken &&
      std::ranges::count(text, kNoToken, token_of) == 0) {
    std::transform(text.rbegin(), text.rend(), std::back_inserter(out), token_of);
    return;
  }
  if (unknown_ == kNoToken) refuse(text);
  out.push_back(unknown_);
}

}  // namespace puna
