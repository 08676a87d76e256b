#pragma once

#include "cli/options/arguments.h"
#include "serving/catalog/catalog.h"

namespace puna::cli {

// What `serve` and `batch` share: the models, opened but not loaded, and their disk cache.
class ServedModels {
 public:
  // A server paces prompts, and opens a model again when its files have changed.
  enum class Use { server, batch };

  // `args` must outlive it.
  ServedModels(const Arguments& args, const std::vector<std::string>& sources, Use use);

  serving::Catalog& catalog() { return catalog_; }

 private:
  std::unique_ptr<DiskCache> disk_;
  serving::Catalog catalog_;
};

}  // namespace puna::cli
