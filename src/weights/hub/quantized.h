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

  // The names of all repos that have quantized copies.
  static std::vector<std::string> repos();
  std::vector<std::string> types() const;

  std::optional<Path> find(const std::string& type, const std::string& commit) const;
  std::optional<Path> find_newest(const std::string& type) const;

  // Quantizes a snapshot folder, unless the copy exists or another process makes it meanwhile. With
  // `repair`, a damaged copy is made again.
  Path make(const std::string& type, const Path& snapshot, bool repair,
            const Quantizing& quantizing, const Events& events) const;

  // Removes the copies of `type`, or of all types if it is empty, in every revision. Returns the
  // bytes freed, or nothing if there was no file.
  std::optional<uint64_t> remove(const std::string& type) const;

 private:
  Path file(const std::string& type, const std::string& commit) const;
  Path lock() const;

  std::string repo_;
  Path folder_;
};

}  // namespace puna::hub
