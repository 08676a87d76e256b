#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/speculation/copy_tracker.h"

namespace puna {

// Prompt lookup: proposes the token that followed the longest earlier match of the text's end. That
// takes the same time however long the text is. It follows a copied passage through its edits.
class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(const Tokenizer& tokenizer) : tokenizer_(tokenizer), words_(tokenizer) {}

  std::optional<DraftToken> propose(const DraftText& draft) override;

 private:
  // Links the positions that follow the same n-gram of `length` tokens, the latest first.
  struct Index {
    int length;
    std::unordered_map<uint64_t, int> latest = {};
    std::vector<int> earlier = {0};  // by place; 0 for none

    uint64_t key_before(std::span<const Token> tokens, size_t place) const;
    void extend(std::span<const Token> tokens);
    void collect(std::span<const Token> tokens, std::vector<int>& places) const;
  };
  struct Match {
    int place = 0;  // of the token that would come next
    int length = 0;
    bool resumes_copy = false;
    bool is_contested = false;  // as good a match has another token next

    int rank() const { return 2 * length + (resumes_copy ? 5 : 0); }
  };

  Match best_match(const DraftText& draft, const CopyTracker& copy);
  void follow(const DraftText& draft);
  bool ends_passage(std::span<const Token> tokens, int place) const;
  DraftToken continuing(const DraftText& draft, const Match& match) const;

  const Tokenizer& tokenizer_;
  std::array<Index, 3> indices_ = {Index{8}, Index{3}, Index{1}};
  Substitutions words_;
  size_t verified_ = 0;
  double copied_share_ = 0.6;  // a moving average over the reply's tokens
  CopyTracker verified_copy_;
  CopyTracker draft_copy_;
  std::vector<int> places_;
};

}  // namespace puna
