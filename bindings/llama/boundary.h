#pragma once

#include <fmt/core.h>
#include <puna.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "llama_types.h"
// It comes second, so that it can also be checked against llama.cpp's own types.
#include "llama_functions.h"

// What every function does where the two C interfaces meet: checks, failures, logs and buffers.
namespace puna::llama {

void log(ggml_log_level level, const char* source, const char* text) noexcept;

struct Failure : std::runtime_error {
  Failure(puna_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}

  puna_status status;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(PUNA_ERROR, fmt::format(format, std::forward<Args>(args)...));
}

void check(puna_status status);
// Logs the exception that is being handled, and returns its status. Call it in a catch block.
puna_status log_exception(const char* function) noexcept;

// If `body` throws, these log the cause with the caller's name.
template <class Body>
std::invoke_result_t<Body> guarded(std::invoke_result_t<Body> failure, const Body& body,
                                   const char* function = __builtin_FUNCTION()) {
  try {
    return body();
  } catch (...) {
    log_exception(function);
    return failure;
  }
}

template <class Body>
void guarded(const Body& body, const char* function = __builtin_FUNCTION()) {
  try {
    body();
  } catch (...) {
    log_exception(function);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return *pointer;
}

template <class T>
std::span<T> array(T* values, int64_t count, const char* name) {
  if (count < 0 || count > INT32_MAX) fail("{} cannot have {} entries", name, count);
  return {count == 0 ? values : &required(values, name), size_t(count)};
}

class Buffer : public puna_buffer {
 public:
  Buffer() : puna_buffer{} {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { puna_buffer_free(this); }

  std::string_view text() const { return {static_cast<const char*>(data), size}; }
  template <class T>
  std::span<const T> as() const {
    return {static_cast<const T*>(data), size / sizeof(T)};
  }
};

// Calls one of Puna's functions whose last argument receives a handle, and owns that handle.
template <class Handle, class Make, class... Args>
std::shared_ptr<Handle> made(void (*free)(Handle*), Make* make, Args... args) {
  Handle* handle = nullptr;
  check(make(args..., &handle));
  return {handle, free};
}

// As snprintf: it ends the text with a zero, and gives the whole length.
int32_t copy_text(std::string_view text, char* buffer, size_t capacity);
double milliseconds();

template <class Result, class Handle>
Handle parameter_of(Result (*function)(Handle));

}  // namespace puna::llama

// Defines a function of llama.h whose only argument is a handle. It returns `value`, or `failure`
// on an exception. `self` is the result of the file's own(handle), which refuses NULL.
#define LLAMA_GETTER(function, failure, value)                                         \
  auto function(decltype(parameter_of(function)) handle)->decltype(function(handle)) { \
    return guarded(failure, [&] {                                                      \
      auto& self = own(handle);                                                        \
      return value;                                                                    \
    });                                                                                \
  }
