#pragma once

#include <optional>

#include "runtime/kv_cache/page_index.h"

// The file of one page of the disk cache. docs/dev/prefix-cache.md has the layout.
namespace puna::page_file {

inline constexpr uint32_t kVersion = 1;

std::string name_of(const PageKey& key);
uint64_t size_with(size_t page_bytes);

// Replaces the file atomically, or throws and leaves it as it was. One thread at a time may write
// to a folder.
void write(const Path& path, const PageKey& key, Bytes page);

struct Summary {
  PageKey key;
  uint64_t bytes;
  uint64_t time;
};
// Empty unless the header is sound and the file has its full size.
std::optional<Summary> summarise(const Path& path);

// Returns false unless the file holds the page of `key`, whole and unchanged.
bool read(const Path& path, const PageKey& key, std::span<uint8_t> out);

}  // namespace puna::page_file
