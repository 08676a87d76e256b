#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/speculation/drafter.h"

namespace puna {

// Prompt lookup: proposes the token that followed the longest earlier match of the text's end. That
// takes the same time however long the text is.
class NgramDrafter final : public Drafter {
 public:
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

  std::array<Index, 3> indices_ = {Index{8}, Index{3}, Index{1}};
  // Where the text was last seen to copy from, and how long it was then. After an edit, a copy goes
  // on near there.
  int source_ = 0;
  int copied_to_ = 0;
  std::vector<int> places_;
};

}  // namespace puna
