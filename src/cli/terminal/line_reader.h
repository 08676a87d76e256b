#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {

// Streams the lines of a file or pipe of any size, without their ends or a byte-order mark.
class LineReader {
 public:
  explicit LineReader(const std::string& file);  // empty or "-" for the standard input

  // Waits for a line, and returns it with all others that have arrived. Empty at the end.
  std::vector<std::string> read_some();

 private:
  std::string name_ = kStandardInput;
  OpenFile file_;
  std::string partial_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace puna::cli
