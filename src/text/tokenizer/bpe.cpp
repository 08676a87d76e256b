#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/characters.h"

namespace puna {
namespace {

constexpr size_t kMaxCachedWords = 1 << 17;
constexpr size_t kMaxCachedWordBytes = 256;

}  // namespace

Bpe::Bpe(StringMap vocabulary, Options options, size_t expected_merges)
    : vocabulary_(std::move(vocabulary)),
      options_(options),
      merges_(std::bit_ceil(expected_merges * 3 / 2 + 16)) {
  for (size_t byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] = options.byte_fallback ? find(byte_token(uint8_t(byte))) : kNoToken;
  }
  // Without an unknown token a character may be dropped, and the marks around it could then merge.
  cuts_at_space_marks_ = find(kSpaceMark) != kNoToken && options.unknown != kNoToken;
}

size_t Bpe::locate(Token left, Token right) const {
  const uint64_t hash = (uint64_t(left) << 32 | uint64_t(right)) * 0x9E3779B97F4A7C15;
  const size_t mask = merges_.size() - 1;
  for (size_t i = hash >> std::countl_zero(uint64_t(mask));; i = (i + 1) & mask) {
    const Merge& merge = merges_[i];
    if (merge.result == kNoToken || (merge.left == left && merge.right == right)) return i;
  }
}

bool Bpe::add_merge(std::string_view left, std::string_view right, uint32_t rank) {
  Merge merge{find(left), find(right), kNoToken, rank};
  if (merge.left == kNoToken || merge.right == kNoToken) return false;
  merge.result = find(std::string(left).append(right));
  if (merge.result == kNoToken) return false;

  if (++merge_count_ * 4 > merges_.size() * 3) {
    for (const Merge& old : std::exchange(merges_, std::vector<Merge>(merges_.size() * 2))) {
      if (old.result != kNoToken) merges_[locate(old.left, old.right)] = old;
    }
  }
  merges_[locate(merge.left, merge.right)] = merge;
  if (right.starts_with(kSpaceMark) && !left.ends_with(kSpaceMark)) cuts_at_space_marks_ = false;
  return true;
}

void Bpe::Encoder::add_word(std::string_view word) {
  if (model_.options_.ignore_merges) {
    const Token whole = model_.find(word);
    if (is_allowed(whole)) return out_.push_back(whole);
  }
  size_t begin = 0;
  if (model_.cuts_at_space_marks_) {
    for (size_t at = 1; (at = word.find(kSpaceMark, at)) != word.npos; at += kSpaceMark.size()) {
      if (word.substr(0, at).ends_with(kSpaceMark)) continue;
      add_part(word.substr(begin, at - begin));
      begin = at;
    }
  }
  add_part(word.substr(begin));
}

void Bpe::Encoder::add_part(std::string_view part) {
  const bool cacheable = part.size() <= kMaxCachedWordBytes;
  if (const int32_t index = cacheable ? seen_.find(part) : -1; index >= 0) {
    const auto [begin, size] = outputs_[size_t(index)];
    for (size_t i = 0; i < size; ++i) out_.push_back(out_[begin + i]);
    return;
  }

  start_symbols(part);
  merge_symbols();
  const size_t begin = out_.size();
  for (const Symbol& symbol : symbols_) {
    if (symbol.token != kNoToken) out_.push_back(symbol.token);
  }
  if (cacheable && outputs_.size() < kMaxCachedWords) {
    seen_.set(part, int32_t(outputs_.size()));
    outputs_.push_back({begin, out_.size() - begin});
  }
}

void Bpe::Encoder::start_symbols(std::string_view part) {
  if (part.size() >= INT32_MAX) fail("the text has a word that is over the limit of 2 GiB");
  symbols_.clear();
  const auto add = [&](Token token) {
    const auto position = int32_t(symbols_.size());
    symbols_.push_back({token, position - 1, position + 1});
  };
  const auto byte_token_of = [&](char byte) { return model_.byte_tokens_[uint8_t(byte)]; };
  const auto has_byte_token = [&](char byte) { return byte_token_of(byte) != kNoToken; };
  const Options& options = model_.options_;

  // As in the `tokenizers` library, an unknown token waits until after any byte tokens that follow.
  bool unknown_waits = false;
  while (!part.empty()) {
    const std::string_view character = part.substr(0, first_character(part).size);
    part.remove_prefix(character.size());
    const Token token = model_.find(character);
    if (!is_allowed(token) && std::all_of(character.begin(), character.end(), has_byte_token)) {
      for (const char byte : character) add(byte_token_of(byte));
    } else if (token != kNoToken) {
      if (std::exchange(unknown_waits, false)) add(options.unknown);
      add(token);
    } else if (options.unknown != kNoToken) {
      if (std::exchange(unknown_waits, true) && !options.fuse_unknown) add(options.unknown);
    } else {
      left_out_ += character;
    }
  }
  if (unknown_waits) add(options.unknown);
}

// The merge of the symbol at `position` with the next one, if they have one.
const Bpe::Merge* Bpe::Encoder::merge_at(int32_t position) const {
  if (position < 0) return nullptr;
  const Symbol& left = symbols_[size_t(position)];
  if (left.token == kNoToken || size_t(left.next) == symbols_.size()) return nullptr;
  const Merge& merge = model_.merges_[model_.locate(left.token, symbols_[size_t(left.next)].token)];
  return is_allowed(merge.result) ? &merge : nullptr;
}

void Bpe::Encoder::merge_symbols() {
  const auto enqueue = [&](int32_t position) {
    if (const Merge* merge = merge_at(position)) {
      queue_.push_back(uint64_t(merge->rank) << 32 | uint64_t(position));
      std::push_heap(queue_.begin(), queue_.end(), std::greater());
    }
  };
  for (int32_t position = 0; position < std::ssize(symbols_); ++position) enqueue(position);

  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater());
    const auto position = int32_t(queue_.back() & UINT32_MAX);
    const auto rank = uint32_t(queue_.back() >> 32);
    queue_.pop_back();
    const Merge* merge = merge_at(position);
    if (merge == nullptr || merge->rank != rank) continue;  // its symbols have changed since

    Symbol& left = symbols_[size_t(position)];
    Symbol& right = symbols_[size_t(left.next)];
    left.token = merge->result;
    left.next = right.next;
    right.token = kNoToken;
    if (size_t(left.next) < symbols_.size()) symbols_[size_t(left.next)].previous = position;
    enqueue(left.previous);
    enqueue(position);
  }
}

}  // namespace puna
