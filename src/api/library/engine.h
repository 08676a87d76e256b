#pragma once

#include "api/library/model.h"
#include "serving/catalog/catalog.h"
#include "serving/catalog/request_error.h"

namespace puna::api {

puna_status status_of(const serving::RequestError& error);

}  // namespace puna::api

struct puna_engine {
  std::shared_ptr<puna::serving::Catalog> state;  // of one model
};
