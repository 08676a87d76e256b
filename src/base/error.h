#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace puna {

// The one error type for bad input. Its message says what, where and the remedy, in a line or two.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An Error that is the request's fault, rather than the model's or the machine's.
class Refusal : public Error {
 public:
  using Error::Error;
};

// A sequence, or the pool of pages, is full.
class NoRoom : public Error {
 public:
  using Error::Error;
};

// The model's kind of state does not allow an edit, such as rewinding a recurrent model.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// The system has refused an allocation.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

// Runs `body`, and puts "`where`: " before the message of any Error that leaves it.
template <class Body>
auto with_context(std::string_view where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    fail("{}: {}", where, error.what());
  }
}

// Outside text as a message may show it: in quotes, on one line, cut short, with no control codes.
std::string quote(std::string_view text);

// The system's words for the current errno.
std::string system_reason();

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace puna

// For our own bugs, never for input. It throws, since the library never ends the process.
#define PUNA_ASSERT(condition) \
  ((condition) ? void() : ::puna::assertion_failed(#condition, __FILE__, __LINE__))
