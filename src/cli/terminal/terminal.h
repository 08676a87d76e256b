#pragma once

#include <string_view>

#include "base/os/program/terminal.h"

// Results go to stdout, and all else to stderr. On a terminal, control codes in the text are shown
// rather than obeyed, since a model or a file may have written them.
namespace puna::cli {

// Throws if the text cannot be written.
void print(std::string_view text);

// Running text that is not the result. Whatever is written next starts on a new line.
void print_aside(std::string_view text);

// Each writes one line, in place of any status.
void note(std::string_view text);
void report_error(std::string_view text);

// A note from any thread. It is dropped if stderr is full, since a server must not wait for its
// log.
void log_line(std::string_view text);

// A line that the next one replaces, shown only on a terminal. An empty text clears it.
void show_status(std::string_view text);

}  // namespace puna::cli
