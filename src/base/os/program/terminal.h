#pragma once

#include <atomic>
#include <cstdio>
#include <memory>

namespace puna {

bool is_terminal(std::FILE* stream);
// Whether the standard input of the process that started this one is a terminal.
bool parent_input_is_terminal();
// 0 if the stream is no terminal.
int terminal_columns(std::FILE* stream);
// False if a write would wait, as it does for a full pipe.
bool is_writable_now(std::FILE* stream);

// From now on, Ctrl-C only sets the returned flag, which starts clear. Without `restart`, it also
// ends a read that is waiting.
const std::atomic<bool>& catch_interrupts(bool restart);
// The present handler of Ctrl-C is put back when the result is destroyed.
[[nodiscard]] std::shared_ptr<void> save_interrupt_handler();

}  // namespace puna
