#include "text/sampling/string_finder.h"

#include <algorithm>

namespace puna {

StringFinder::StringFinder(std::span<const std::string> strings) {
  for (const std::string& text : strings) {
    Progress node = 0;
    for (const char byte : text) {
      node = nodes_[node].children.try_emplace(byte, Progress(nodes_.size())).first->second;
      if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].is_end = true;
    longest_ = std::max(longest_, text.size());
  }
  // Breadth first, since a node's fallback is shorter than the node.
  std::vector<Progress> queue = {0};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const auto& [byte, index] : nodes_[queue[i]].children) {
      Node& child = nodes_[index];
      child.fallback = i == 0 ? 0 : after(nodes_[queue[i]].fallback, byte);
      child.is_end = child.is_end || nodes_[child.fallback].is_end;
      queue.push_back(index);
    }
  }
}

StringFinder::Progress StringFinder::after(Progress node, char byte) const {
  for (;; node = nodes_[node].fallback) {
    const auto found = nodes_[node].children.find(byte);
    if (found != nodes_[node].children.end()) return found->second;
    if (node == 0) return 0;
  }
}

bool StringFinder::read(std::string_view part, Progress& progress) const {
  bool has_end = false;
  for (const char byte : part) {
    progress = after(progress, byte);
    has_end = has_end || nodes_[progress].is_end;
  }
  return has_end;
}

}  // namespace puna
