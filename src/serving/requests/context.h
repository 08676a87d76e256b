#pragma once

#include "serving/catalog/catalog.h"
#include "serving/catalog/request_error.h"
#include "serving/requests/memory.h"

namespace puna::serving {

// What one request runs with, whichever way it came.
struct RequestContext {
  Catalog& catalog;
  // Any thread may set it. A request that ends early sets it too, to stop its other choices.
  std::shared_ptr<std::atomic<bool>> cancel = std::make_shared<std::atomic<bool>>();
  std::string owner = {};  // only requests of one owner share cached prefixes
  Usage usage = {};        // filled in by the time the request ends, even if it fails
  bool is_strict = false;  // --strict: what would be adapted with a warning is refused
  std::shared_ptr<RequestMemory> memory = std::make_shared<RequestMemory>();
};

}  // namespace puna::serving
