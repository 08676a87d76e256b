#include "cli/terminal/line_editor.h"

#include <histedit.h>

#include <cerrno>
#include <clocale>
#include <string_view>

#include "cli/terminal/terminal.h"

namespace puna::cli {
namespace {

constexpr std::string_view kFence = R"(""")";

// Bracketed paste: the terminal marks pasted text, so that its line ends do not send the message.
constexpr const char* kMarkPastes = "\033[?2004h";
constexpr const char* kStopMarkingPastes = "\033[?2004l";
constexpr std::wstring_view kPasteEnd = L"\033[201~";

unsigned char insert_paste(EditLine* editor, int /*key*/) {
  std::wstring text;
  for (wchar_t c = 0, previous = 0; !text.ends_with(kPasteEnd); previous = c) {
    if (el_wgetc(editor, &c) != 1) return CC_EOF;
    // In libedit's mode the terminal swaps CR and LF, so this pair was a Windows line end.
    if (previous != L'\n' || c != L'\r') text += c == L'\r' ? L'\n' : c;
  }
  text.resize(text.size() - kPasteEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char insert_line_end(EditLine* editor, int /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

char* current_prompt(EditLine* editor) {
  const char** prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return const_cast<char*>(*prompt);
}

}  // namespace

LineEditor::LineEditor() {
  // Messages are UTF-8. In the C locale, libedit would drop every other character unannounced.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("puna", stdin, stderr, stderr);
  history_ = history_init();
  if (editor_ == nullptr || history_ == nullptr) throw std::bad_alloc();
  HistEvent event;
  ::history(history_, &event, H_SETSIZE, 1000);
  ::history(history_, &event, H_SETUNIQUE, 1);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_HIST, ::history, history_);
  el_set(editor_, EL_CLIENTDATA, &prompt_);
  el_set(editor_, EL_PROMPT, current_prompt);
  el_set(editor_, EL_ADDFN, "paste", "", insert_paste);
  el_set(editor_, EL_ADDFN, "line-end", "", insert_line_end);
  for (const auto& [keys, action] : {std::pair{"\\e[200~", "paste"},
                                     {"\\e\\r", "line-end"},
                                     {"\\e\\n", "line-end"},
                                     {"\\e[3~", "ed-delete-next-char"},
                                     {"\\e[1~", "ed-move-to-beg"},
                                     {"\\e[4~", "ed-move-to-end"},
                                     {"\\e[1;5C", "em-next-word"},
                                     {"\\e[1;5D", "ed-prev-word"},
                                     {"^W", "ed-delete-prev-word"},
                                     {"^R", "em-inc-search-prev"},
                                     {"^I", "ed-insert"}}) {
    el_set(editor_, EL_BIND, keys, action, nullptr);
  }
  el_source(editor_, nullptr);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  prompt_ = prompt;
  const bool marks_pastes = is_terminal(stderr);
  if (marks_pastes) std::fputs(kMarkPastes, stderr);
  if (!is_terminal(stdin)) std::fputs(prompt, stderr);  // libedit prompts only on a terminal
  int size = 0;
  const char* line = el_gets(editor_, &size);
  interrupted_ = line == nullptr && size < 0 && errno == EINTR;
  if (marks_pastes) std::fputs(kStopMarkingPastes, stderr);
  if (line == nullptr) {
    std::fputs("\n", stderr);
    return std::nullopt;
  }
  std::string text = line;
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::optional<std::string> LineEditor::read_message() {
  std::string message;
  bool fenced = false;
  for (bool first = true;; first = false, message += '\n') {
    std::optional<std::string> line = read_line(first ? "> " : ". ");
    if (!line) return interrupted_ ? std::optional<std::string>("") : std::nullopt;
    const size_t closing = line->find(kFence, kFence.size());
    if (first && line->starts_with(kFence) &&
        (closing == std::string::npos || line->ends_with(kFence))) {
      fenced = true;
      line->erase(0, kFence.size());
    }
    message += *line;
    const std::string_view mark = fenced ? kFence : "\\";
    const bool marked = line->ends_with(mark);
    if (marked) message.erase(message.size() - mark.size());
    if (marked == fenced) break;
  }
  if (fenced && message.starts_with('\n')) message.erase(0, 1);
  if (fenced && message.ends_with('\n')) message.pop_back();
  HistEvent event;
  if (!message.empty()) ::history(history_, &event, H_ENTER, message.c_str());
  return message;
}

}  // namespace puna::cli
