#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "base/files.h"
#include "base/os/file_watch.h"

namespace puna {

using Bytes = std::span<const uint8_t>;

// Owns a range of mapped pages, which the system commits only when they are touched.
class Mapping {
 public:
  // Zeroed memory, in huge pages where it is large enough.
  static Mapping allocate(size_t size);
  // A whole file, read-only. What is read from it is right only while `watch` sees no change.
  static Mapping open(const Path& path);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(range_, other.range_);
    std::swap(watch_, other.watch_);
    return *this;
  }
  ~Mapping();

  uint8_t* data() const { return range_.data(); }
  size_t size() const { return range_.size(); }
  Bytes bytes() const { return range_; }
  WatchedFiles watch() const;

 private:
  Mapping(void* data, size_t size) : range_(static_cast<uint8_t*>(data), size) {}

  std::span<uint8_t> range_;
  std::shared_ptr<FileWatch> watch_;  // null but for a file
};

// Has the untouched pages of a mapping come from a NUMA node while that has room. It does nothing
// if the system refuses, or if the user has set a policy, as with numactl.
void prefer_node(const Mapping& mapping, int node);
// Keeps the range out of swap for as long as it is mapped.
void lock_pages(Bytes range);
// Starts reading part of a mapped file from the disk, in one request.
void fetch_file_pages(Bytes range);
// Takes part of a mapped file out of resident memory. It can still be read.
void release_file_pages(Bytes range);

// Working memory that grows to the largest size asked of it. Growing discards its contents.
class Scratch {
 public:
  template <class T>
  T* reserve(size_t count) {
    if (memory_.size() < count * sizeof(T)) memory_ = Mapping::allocate(count * sizeof(T));
    return reinterpret_cast<T*>(memory_.data());
  }

 private:
  Mapping memory_;
};

}  // namespace puna
