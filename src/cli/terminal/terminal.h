#pragma once

#include <string>
#include <string_view>

#include "base/os/program/terminal.h"

// Results go to stdout, and all else to stderr. On a terminal, control codes in the text are shown
// rather than obeyed, since a model or a file may have written them.
namespace puna::cli {

inline constexpr const char* kStandardInput = "the standard input";

// Throws if the text cannot be written.
void print(std::string_view text);

// Prints a line about the file `output`, on stderr if that file is stdout itself.
void print_beside(const std::string& output, const std::string& line);

// Streams dim text, such as reasoning, to stderr. Any other output then starts on a new line.
void print_aside(std::string_view text);

// Each writes one line to stderr, and clears the status line.
void note(std::string_view text);
void report_error(std::string_view text);

// As `note`, but dropped if stderr is full, since a server must not wait for its log.
void log_line(std::string_view text);

// Shows a status line, which the next one replaces, on a terminal only. An empty text clears it.
void show_status(std::string_view text);

}  // namespace puna::cli
