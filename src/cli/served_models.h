#pragma once

#include "cli/arguments.h"
#include "server/catalog.h"

namespace puna::cli {

// What `serve` and `batch` share: the models, opened but not loaded, and their disk cache.
class ServedModels {
 public:
  ServedModels(const Arguments& args, const std::vector<std::string>& sources, bool paces_prompts);

  server::Catalog& catalog() { return catalog_; }

 private:
  std::unique_ptr<DiskCache> disk_;
  server::Catalog catalog_;
};

}  // namespace puna::cli
