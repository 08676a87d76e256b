#include "cli/terminal/terminal.h"

#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/os/system.h"
#include "base/utf8.h"

namespace puna::cli {
namespace {

std::recursive_mutex stderr_mutex;
bool status_is_shown = false;
bool aside_is_open = false;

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

bool obeys_escapes() { return is_terminal(stderr) && environment_value("TERM") != "dumb"; }

void write_in_colour(std::string_view text, const char* colour, const char* ending) {
  std::string line = without_control_codes(text);
  if (obeys_escapes() && environment_value("NO_COLOR").empty()) {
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

void print(std::string_view text) {
  show_status("");
  const std::string bytes = is_terminal(stdout) ? without_control_codes(text) : std::string(text);
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0) {
    fail("cannot write the output: {}", system_reason());
  }
}

void print_beside(const std::string& output, const std::string& line) {
  is_open_as(stdout, output) && is_stream(output) ? note(line) : print(line + "\n");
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
  if (is_writable_now(stderr)) note(text);
}

void show_status(std::string_view text) {
  const std::lock_guard lock(stderr_mutex);
  if (std::exchange(aside_is_open, false)) std::fputs("\n\n", stderr);
  if ((text.empty() && !status_is_shown) || !obeys_escapes()) return;
  const int columns = terminal_columns(stderr);
  const size_t room = columns > 1 ? columns - 1 : 79;
  if (text.size() > room) text.remove_prefix(text.size() - room);  // the figures are at the end
  std::fputs(("\r\033[K" + without_control_codes(text)).c_str(), stderr);
  status_is_shown = !text.empty();
}

}  // namespace puna::cli
