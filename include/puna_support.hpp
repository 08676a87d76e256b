// The types that puna.hpp and puna_hub.hpp are built from. Include one of those.
#ifndef PUNA_SUPPORT_HPP
#define PUNA_SUPPORT_HPP

#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "puna.h"

namespace puna {
// Keeps these names apart from the library's own, should both be linked into one program.
inline namespace v1 {

using Token = puna_token;
using Tokens = std::vector<Token>;
// To cancel the call, throw.
using Progress = std::function<void(std::string_view stage, double fraction)>;
using Log = std::function<void(int32_t level, std::string_view line)>;

class Error : public std::runtime_error {
 public:
  Error(puna_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  puna_status status() const noexcept { return status_; }

 private:
  puna_status status_;
};

// One of puna.h's structs, with its defaults and its size set.
template <class Struct>
struct Sized : Struct {
  Sized(const Struct& fields = {}) : Struct(fields) { this->size = sizeof(Struct); }
};

// A read-only span, which C++17 lacks.
template <class T>
class View {
  template <class List>
  using IfListOfT = std::enable_if_t<
      std::is_convertible_v<decltype(std::data(std::declval<const List&>())), const T*>>;

 public:
  View() = default;
  // A template, so that {0, 1} is a list and not a null pointer.
  template <class Own, class = std::enable_if_t<std::is_same_v<const Own, const T>>>
  View(Own* first, size_t count) : data_(first), size_(count) {}
  View(std::initializer_list<T> list) : View(list.begin(), list.size()) {}
  template <class List, class = IfListOfT<List>>
  View(const List& list) : View(std::data(list), std::size(list)) {}

  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t index) const { return data_[index]; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

template <class Number>
struct Matrix {
  View<float> operator[](size_t row) const {
    if (row >= rows) {
      throw Error(PUNA_ERROR,
                  "there is no row " + std::to_string(row) + " among " + std::to_string(rows));
    }
    return {values + row * width, width};
  }

  Number* values = nullptr;
  size_t rows = 0, width = 0;
};

namespace detail {

inline const char* c_text(const std::string& text) {
  if (text.find('\0') != std::string::npos)
    throw Error(PUNA_ERROR, "a text has a zero byte, which only JSON can carry, as \\u0000");
  return text.c_str();
}

}  // namespace detail

// An argument that is any kind of string, a path, or null.
class Text {
 public:
  Text() = default;
  Text(const char* text) {
    if (text != nullptr) text_ = text;
  }
  Text(std::string text) : text_(std::move(text)) {}
  Text(std::string_view text) : text_(text) {}
  Text(const std::filesystem::path& path) : text_(path.string()) {}

  const char* get() const { return text_ ? detail::c_text(*text_) : nullptr; }

 private:
  std::optional<std::string> text_;
};

// Owns a C handle. After a move it is null, and calls on it throw.
template <class Object, void (*kFree)(Object*)>
class Handle {
 public:
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    kFree(std::exchange(handle_, std::exchange(other.handle_, nullptr)));
    return *this;
  }

  Object* get() const noexcept { return handle_; }

 protected:
  Handle() = default;
  ~Handle() { kFree(handle_); }

  Object* handle_ = nullptr;
};

namespace detail {

// No exception crosses the C interface. One from a callback waits here until the call returns.
inline thread_local std::exception_ptr thrown;

template <class Body>
int32_t run_callback(const Body& cancels) {
  try {
    return cancels() ? 1 : 0;
  } catch (...) {
    if (!std::current_exception()) throw;  // the thread is being cancelled
    if (!thrown) thrown = std::current_exception();
    return 1;
  }
}

template <const char* (*kMessage)() = puna_last_error, class Function, class... Args>
puna_status call(Function* function, Args... args) {
  std::exception_ptr outer = std::exchange(thrown, nullptr);  // a callback may make calls too
  const puna_status status = function(args...);
  if (auto own = std::exchange(thrown, std::move(outer))) std::rethrow_exception(own);
  if (status < 0) throw Error(status, kMessage());
  return status;
}

template <class Callback>
void* as_data(const Callback& callback) {
  return const_cast<Callback*>(&callback);
}

template <class Options>
void set_progress(Options& options, const Progress& progress) {
  if (!progress) return;
  if (options.progress != nullptr)
    throw Error(PUNA_ERROR, "progress is given twice: in the options, and as a function");
  options.progress_data = as_data(progress);
  options.progress = [](void* data, const char* stage, double fraction) {
    return run_callback([&] {
      (*static_cast<const Progress*>(data))(stage, fraction);
      return false;
    });
  };
}

inline void tell_log(void* data, int32_t level, const char* line) {
  run_callback([&] {
    (*static_cast<const Log*>(data))(level, line);
    return false;
  });
}

struct Buffer : puna_buffer {
  Buffer() : puna_buffer{} {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { puna_buffer_free(this); }

  template <class List>
  List as() const {
    const auto* first = static_cast<const typename List::value_type*>(data);
    return List(first, first + size / sizeof *first);
  }
};

// These three call a function whose last argument takes its result.
template <class List, class... Args>
List array_from(Args... args) {
  Buffer buffer;
  call(args..., &buffer);
  return buffer.as<List>();
}
template <class... Args>
std::string text_from(Args... args) {
  return array_from<std::string>(args...);
}
template <class Struct, class... Args>
Struct filled(Args... args) {
  Sized<Struct> result;
  call(args..., &result);
  return result;
}

inline std::vector<const char*> c_texts(View<std::string> texts) {
  std::vector<const char*> list;
  for (const std::string& text : texts) list.push_back(c_text(text));
  return list;
}

template <class T>
const T* optional_list(const std::vector<T>& list, size_t size, const std::string& name) {
  if (list.empty()) return nullptr;
  if (list.size() == size) return list.data();
  throw Error(PUNA_ERROR, name + " has " + std::to_string(list.size()) + " entries, not " +
                              std::to_string(size));
}

}  // namespace detail
}  // namespace v1
}  // namespace puna
#endif
