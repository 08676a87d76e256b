#include "cli/terminal/line_reader.h"

#include <utility>

#include "base/error.h"
#include "cli/terminal/wait_notice.h"

namespace puna::cli {

LineReader::LineReader(const std::string& file) {
  if (file.empty() || file == "-") return;
  name_ = file;
  const WaitNotice notice(name_);
  file_ = open_or_fail(file, OpenMode::read);
}

std::vector<std::string> LineReader::read_some() {
  const WaitNotice notice(name_);
  std::vector<std::string> lines;
  std::string chunk(size_t{1} << 16, '\0');
  while (lines.empty() && !ended_) {
    const std::optional<size_t> count = read_available(file_ ? file_.get() : stdin, chunk);
    if (!count) fail("cannot read {}: {}", name_, system_reason());
    ended_ = *count == 0;
    for (const char c : std::string_view(chunk.data(), *count)) {
      partial_ += c;
      if (c == '\n') lines.push_back(std::exchange(partial_, {}));
    }
    if (partial_.size() > kMaxTextBytes) {
      fail("{} has a line over the limit of {} bytes", name_, kMaxTextBytes);
    }
    if (ended_ && !partial_.empty()) lines.push_back(std::exchange(partial_, {}));
  }
  if (!lines.empty() && !std::exchange(started_, true)) {
    strip_byte_order_mark(lines[0], name_);
    if (lines[0].empty()) lines.clear();
  }
  for (std::string& line : lines) {
    if (line.ends_with('\n')) line.pop_back();
    if (line.ends_with('\r')) line.pop_back();
  }
  return lines;
}

}  // namespace puna::cli
