#include "cli/terminal/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace puna::cli {
namespace {

std::recursive_mutex stderr_mutex;
bool status_is_shown = false;
bool aside_is_open = false;
std::atomic<bool> interrupted = false;

std::string without_control_codes(std::string_view text) {
  constexpr int32_t kControlPictures = 0x2400;
  std::string shown;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (code < 0 || (code >= 0x7F && code < 0xA0)) {
      append_character(shown, 0xFFFD);
    } else if (code != '\r') {
      append_character(shown,
                       code < ' ' && code != '\n' && code != '\t' ? kControlPictures + code : code);
    }
    text.remove_prefix(size);
  }
  return shown;
}

bool obeys_escapes() {
  const char* kind = std::getenv("TERM");
  return is_terminal(stderr) && (kind == nullptr || std::string_view(kind) != "dumb");
}

void write_in_colour(std::string_view text, const char* colour, const char* ending) {
  const char* no_colour = std::getenv("NO_COLOR");
  std::string line = without_control_codes(text);
  if (obeys_escapes() && (no_colour == nullptr || *no_colour == '\0')) {
    line = colour + line + "\033[0m";
  }
  std::fputs((line + ending).c_str(), stderr);
}

void write_line(std::string_view text, const char* colour) {
  const std::lock_guard lock(stderr_mutex);
  show_status("");
  write_in_colour(text, colour, "\n");
}

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

const std::atomic<bool>& catch_interrupts(bool restart) {
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = restart ? SA_RESTART : 0;
  sigaction(SIGINT, &action, nullptr);
  return interrupted;
}

void print(std::string_view text) {
  show_status("");
  const std::string bytes = is_terminal(stdout) ? without_control_codes(text) : std::string(text);
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0) {
    fail("cannot write the output: {}", system_reason());
  }
}

void print_aside(std::string_view text) {
  if (!aside_is_open) show_status("");
  write_in_colour(text, "\033[2m", "");
  aside_is_open = true;
}

void note(std::string_view text) { write_line(text, "\033[2m"); }

void report_error(std::string_view text) { write_line(fmt::format("puna: {}", text), "\033[31m"); }

void log_line(std::string_view text) {
  const std::lock_guard lock(stderr_mutex);
  pollfd output{fileno(stderr), POLLOUT, 0};
  if (poll(&output, 1, 0) > 0) note(text);
}

void show_status(std::string_view text) {
  const std::lock_guard lock(stderr_mutex);
  if (std::exchange(aside_is_open, false)) std::fputs("\n\n", stderr);
  if ((text.empty() && !status_is_shown) || !obeys_escapes()) return;
  winsize window{};
  ioctl(fileno(stderr), TIOCGWINSZ, &window);
  const size_t room = window.ws_col > 1 ? window.ws_col - 1 : 79;
  if (text.size() > room) text.remove_prefix(text.size() - room);  // the figures are at the end
  std::fputs(("\r\033[K" + without_control_codes(text)).c_str(), stderr);
  status_is_shown = !text.empty();
}

}  // namespace puna::cli
