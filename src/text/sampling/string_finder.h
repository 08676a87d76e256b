#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace puna {

// Finds where any of some strings ends in a text, in time that does not grow with their number or
// their length (Aho and Corasick, 1975).
class StringFinder {
 public:
  // How much of the strings the text so far ends with. It is 0 before any text.
  using Progress = uint32_t;

  // No string may be empty.
  explicit StringFinder(std::span<const std::string> strings);

  // Reads the next part of a text. Returns whether a string ends within it.
  bool read(std::string_view part, Progress& progress) const;
  size_t longest() const { return longest_; }

 private:
  // A prefix of one of the strings.
  struct Node {
    std::map<char, Progress> children;
    Progress fallback = 0;  // the longest proper suffix that is a node too
    bool is_end = false;    // it ends with a whole string
  };

  Progress after(Progress node, char byte) const;

  std::vector<Node> nodes_{1};
  size_t longest_ = 0;
};

}  // namespace puna
