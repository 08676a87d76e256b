#pragma once

#include <span>
#include <string>

namespace CLI {
class App;
}

namespace puna::cli {

// Answers `puna __complete WORD...`, which the scripts in completions/ call with the words up to
// the cursor. The first line is "files", "folders" or "words": what the shell should offer by
// itself. Each other line is a word for `partial` to become, a tab, and its help.
std::string complete(const CLI::App& program, std::span<const std::string> before,
                     const std::string& partial);

}  // namespace puna::cli
