#pragma once

#include "cli/arguments.h"
#include "routes/catalog.h"

namespace puna::cli {

// What `serve` and `batch` share: the models, opened but not loaded, and their disk cache.
class ServedModels {
 public:
  ServedModels(const Arguments& args, const std::vector<std::string>& sources, bool paces_prompts);

  routes::Catalog& catalog() { return catalog_; }

 private:
  std::unique_ptr<DiskCache> disk_;
  routes::Catalog catalog_;
};

}  // namespace puna::cli
