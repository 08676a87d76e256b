#pragma once

// Model names to local files, through the standard Hugging Face cache. A name is owner/repo[:TYPE].

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace puna::hub {

// For each file that is downloaded, `done == total` comes exactly once, and last.
struct Progress {
  std::string file;
  uint64_t done;
  uint64_t total;
};

// The library prints nothing itself. Either function may be empty.
struct Events {
  std::function<void(const Progress&)> progress;
  std::function<void(std::string_view)> notice;  // one line, with no line end
};

// With `tokenizer`, no safetensors weights are fetched.
enum class Need { everything, tokenizer };

bool is_name(std::string_view text);

// A GGUF file (its first shard) or a snapshot folder: the cached copy if it is whole, with no use
// of the network; otherwise a download.
Path resolve(std::string_view name, Need need, const Events& events);

// Asks the hub for the newest revision, and fetches what is missing.
Path pull(std::string_view name, const Events& events);

struct LocalModel {
  std::string name;  // as `resolve` and `remove` take it
  uint64_t bytes;
  Path path;
};

// The whole models in the cache, by name.
std::vector<LocalModel> list();

// Returns the bytes freed. With a TYPE, only that type goes. Data that something else in the cache
// still uses stays, and nothing outside the cache is touched.
uint64_t remove(std::string_view name);

}  // namespace puna::hub
