#pragma once

// The quantized copies of one safetensors repo, in Puna's own cache folder:
//   quantized/v1/models--OWNER--REPO/COMMIT/TYPE.gguf
//   quantized/v1/.locks/models--OWNER--REPO.lock

#include <optional>

#include "weights/hub/hub.h"
#include "weights/hub/names.h"

namespace puna::hub {

class QuantizedCopies {
 public:
  explicit QuantizedCopies(const std::string& repo);

  // Those of every repo, by name.
  static std::vector<std::string> repos();
  std::vector<std::string> types() const;

  std::optional<Path> find(const std::string& type, const std::string& commit) const;
  std::optional<Path> find_newest(const std::string& type) const;

  // Makes the copy of a snapshot folder, unless it is there or another process is making it. With
  // `repair`, one that is damaged is made again.
  Path make(const std::string& type, const Path& snapshot, bool repair,
            const Quantizing& quantizing, const Events& events) const;

  // Of every revision; with an empty type, of every type. Returns the bytes freed, if there was any
  // file.
  std::optional<uint64_t> remove(const std::string& type) const;

 private:
  Path file(const std::string& type, const std::string& commit) const;
  Path lock() const;

  std::string repo_;
  Path folder_;
};

}  // namespace puna::hub
