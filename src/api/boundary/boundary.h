#pragma once

#include <puna.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <span>

#include "base/error.h"

// What every C function does at its edge: checks, statuses, handles and callbacks.
namespace puna::abi {

// Carries a status to the caller. It is not an Error, so no handler on the way rewraps it.
struct Failure : std::runtime_error {
  Failure(puna_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}

  puna_status status;
};

const char* last_error();
// Call it in a catch block. It also sets this thread's last_error.
puna_status status_of_exception();

// Runs the body of a C function, and turns any exception into a status.
template <class Body>
puna_status guarded(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return PUNA_OK;
    } else {
      return body();
    }
  } catch (...) {
    return status_of_exception();
  }
}

// In a catch block: throws what the caller should see for a callback that threw.
[[noreturn]] void callback_threw();

// Throws if the callback does, or gives other than 0.
template <class Callback, class... Args>
void call_back(Callback* callback, Args... args) {
  int32_t result = 0;
  try {
    if (callback != nullptr) result = callback(args...);
  } catch (...) {
    callback_threw();
  }
  if (result != 0) throw Failure(PUNA_CANCELLED, "a callback cancelled the call");
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return *pointer;
}

inline std::string required_text(const char* text, const char* name) {
  return &required(text, name);
}
inline std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

template <class T>
std::span<T> array(T* values, size_t count, const char* name) {
  if (count > size_t(INT32_MAX))
    fail("{} has {} entries, which is over the limit of {}", name, count, INT32_MAX);
  return {count == 0 ? values : &required(values, name), count};
}

int in_range(int64_t value, int lowest, int highest, const char* name);

void check_size(size_t given, size_t own, const char* name);

// A struct from a later release is fine, if it sets none of the fields that this one lacks.
template <class T>
T read_struct(const T* given, const char* name) {
  if (given == nullptr) return {};
  check_size(given->size, sizeof(T), name);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + sizeof(T), bytes + given->size, [](char byte) { return byte != 0; })) {
    fail("{} sets a field that this release of Puna does not have", name);
  }
  return *given;
}

// A struct to fill in, with zeros for all but its size.
template <class T>
T& cleared(T* out, const char* name) {
  const size_t size = required(out, name).size;
  check_size(size, sizeof(T), name);
  std::memset(out, 0, size);
  out->size = size;
  return *out;
}

// Its bytes are not initialised, but for a NUL after the last.
puna_buffer new_buffer(size_t size);

template <class Range>
puna_buffer buffer_of(const Range& values) {
  const auto bytes = std::as_bytes(std::span(values));
  const puna_buffer buffer = new_buffer(bytes.size());
  std::ranges::copy(bytes, static_cast<std::byte*>(buffer.data));
  return buffer;
}

// An output that is empty unless the call succeeds.
template <class T>
T& emptied(T* out, const char* name) {
  return required(out, name) = T{};
}

// The base of the state of each handle that takes one call at a time.
struct Exclusive {
  Exclusive() = default;
  Exclusive(const Exclusive& /*other*/) {}
  Exclusive& operator=(const Exclusive&) = delete;

  std::atomic<bool> is_busy = false;
};

// Marks such a handle busy for one call, and keeps its state alive if a callback frees the handle.
template <class Handle>
class Use {
 public:
  Use(Handle* handle, const char* name) : state_(required(handle, name).state) {
    if (state_->is_busy.exchange(true))
      throw Failure(PUNA_BUSY, fmt::format("the {} is in another call", name));
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { state_->is_busy = false; }

  auto* operator->() const { return state_.get(); }
  auto& operator*() const { return *state_; }

 private:
  decltype(Handle::state) state_;
};

}  // namespace puna::abi
