#pragma once

#include "api/library/model.h"
#include "serving/catalog/catalog.h"
#include "serving/requests/api_error.h"

namespace puna::api {

puna_status status_of(const serving::ApiError& error);

}  // namespace puna::api

struct puna_engine {
  std::shared_ptr<puna::serving::Catalog> state;  // of one model
};
