#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/os/program/terminal.h"

namespace puna {

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

bool parent_input_is_terminal() {
  std::error_code unknown;
  const std::string input =
      std::filesystem::read_symlink("/proc/" + std::to_string(getppid()) + "/fd/0", unknown);
  return input.starts_with("/dev/pts/") || input.starts_with("/dev/tty");
}

int terminal_columns(std::FILE* stream) {
  winsize window{};
  ioctl(fileno(stream), TIOCGWINSZ, &window);
  return window.ws_col;
}

bool is_writable_now(std::FILE* stream) {
  pollfd output{fileno(stream), POLLOUT, 0};
  return poll(&output, 1, 0) > 0;
}

const std::atomic<bool>& catch_interrupts(bool restart) {
  static std::atomic<bool> interrupted;
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = restart ? SA_RESTART : 0;
  sigaction(SIGINT, &action, nullptr);
  return interrupted;
}

std::shared_ptr<void> save_interrupt_handler() {
  struct sigaction action {};
  sigaction(SIGINT, nullptr, &action);
  return {nullptr, [action](void* /*null*/) { sigaction(SIGINT, &action, nullptr); }};
}

}  // namespace puna
