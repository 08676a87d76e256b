#pragma once

#include <optional>
#include <string>

struct editline;
struct history;

namespace puna::cli {

// Reads messages from the terminal, with editing and a history that is kept in memory only.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Reads a message of one or more lines. It continues after Alt-Enter or a closing backslash,
  // between lines of """, and through pasted text. Returns "" on Ctrl-C, and nothing at the end of
  // the input.
  std::optional<std::string> read_message();

 private:
  std::optional<std::string> read_line(const char* prompt);

  editline* editor_ = nullptr;
  history* history_ = nullptr;
  const char* prompt_ = "";
  bool interrupted_ = false;
};

}  // namespace puna::cli
