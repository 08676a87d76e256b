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

// The library prints nothing itself. Any function may be empty, and may throw to stop the work.
struct Events {
  std::function<void(const Progress&)> progress;
  std::function<void(std::string_view)> notice;  // one line, with no line end
  std::function<void()> heartbeat =
      {};  // called at least each second while waiting for the hub or a lock
};

// How a safetensors repo that is named with a TYPE becomes a GGUF file, which is then kept.
struct Quantizing {
  std::function<void(const std::string& type)> check_type;  // throws if there is no such type
  // The file must appear whole or not at all.
  std::function<void(const Path& folder, const std::string& type, const Path& file)> write;
  std::function<bool(const Path& file)> is_whole;
};

// With `tokenizer`, no safetensors weights are fetched or quantized.
enum class Need { everything, tokenizer };

bool is_name(std::string_view text);

// Returns a GGUF file (its first shard) or a snapshot folder. A whole cached copy is used without
// the network; otherwise the model is downloaded.
Path resolve(std::string_view name, Need need, const Quantizing& quantizing, const Events& events);

// Returns `model` if such a path exists, and otherwise resolves it as a name.
Path locate(const std::string& model, Need need, const Quantizing& quantizing,
            const Events& events);

// Asks the hub for the newest revision, and fetches what is missing.
Path pull(std::string_view name, const Quantizing& quantizing, const Events& events);

struct LocalModel {
  std::string name;  // as `resolve` and `remove` take it
  uint64_t bytes;
  Path path;
};

// The whole models in the cache, and the quantized copies, by name.
std::vector<LocalModel> list();

// Returns the bytes freed. With a TYPE, only that type goes. Data that something else in the cache
// still uses stays, and nothing outside the two caches is touched.
uint64_t remove(std::string_view name);

}  // namespace puna::hub
