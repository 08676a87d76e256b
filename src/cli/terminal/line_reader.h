#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace puna::cli {

// The lines of a text of any size, as they arrive, without a byte-order mark or their line ends.
class LineReader {
 public:
  explicit LineReader(const std::string& file);  // empty or "-" for the standard input

  // Waits for one line, and adds those that came with it. Empty at the end.
  std::vector<std::string> read_some();

 private:
  std::string name_ = "the standard input";
  OpenFile file_;
  std::string partial_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace puna::cli
