#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "plan/backend.h"
#include "runtime/ranks/link.h"

// What goes round the ring. Each field is a run of numbers as they lie in memory.
namespace puna::ranks {

// A message's first field. `order` and `reports` must never change their form, since ranks of
// different versions use them to find that out.
enum class Kind : int32_t { order, reports, step, assign, copy, discard, read, write, unload };

class Writer {
 public:
  explicit Writer(Kind kind) { put(kind); }

  template <class... Fields>
  Writer& put(Fields... fields) {
    (store_unaligned(grow(sizeof fields), fields), ...);
    return *this;
  }
  // Adds `count` zeros, which the caller must fill before it puts anything else.
  template <class T>
  std::span<T> put_room(size_t count) {
    put(uint64_t{count});
    return {reinterpret_cast<T*>(grow(count * sizeof(T))), count};
  }
  template <class T>
  Writer& put_all(std::span<const T> values) {
    std::ranges::copy(values, put_room<T>(values.size()).begin());
    return *this;
  }
  Message take() { return std::move(message_); }

 private:
  uint8_t* grow(size_t size) {
    const size_t at = message_.size();
    message_.resize(at + round_up(size, sizeof(float)));
    return message_.data() + at;
  }

  Message message_;
};

// Reads what a Writer put. The spans that it returns point into the message.
class Reader {
 public:
  explicit Reader(Message& message) : rest_(message), kind_(get<Kind>()) {}

  Kind kind() const { return kind_; }
  template <class T>
  T get() {
    return load_unaligned<T>(advance(sizeof(T)));
  }
  template <class T>
  std::span<T> get_all() {
    const auto count = get<uint64_t>();
    return {reinterpret_cast<T*>(advance(count * sizeof(T))), count};
  }

 private:
  uint8_t* advance(size_t size) {
    size = round_up(size, sizeof(float));
    PUNA_ASSERT(size <= rest_.size());
    return std::exchange(rest_, rest_.subspan(size)).data();
  }

  std::span<uint8_t> rest_;
  Kind kind_;
};

// Step::saved stays on the rank that will replay it, so a replayed token is sent as a row number.
struct SavedRows {
  float* first = nullptr;
  size_t width = 0;
};

void put_step(Writer& writer, const Step& step, const SavedRows& saved);

// A step read from a message, which must outlive it.
class ReceivedStep {
 public:
  // `saved_rows` returns room for that many saved rows or, given 0, the rows saved last.
  ReceivedStep(Reader& reader, const std::function<SavedRows(size_t rows)>& saved_rows);
  ReceivedStep(const ReceivedStep&) = delete;
  ReceivedStep& operator=(const ReceivedStep&) = delete;
  ~ReceivedStep() = default;

  Step step;

 private:
  std::vector<std::vector<std::vector<PageId>>> tables_;  // by sequence
};

}  // namespace puna::ranks
