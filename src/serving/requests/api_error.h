#pragma once

#include "base/error.h"

namespace puna::serving {

// Any other Error that leaves a route is the client's mistake, and a 400.
struct ApiError : Error {
  ApiError(int http_status, const std::string& message, std::string field_name = {},
           std::string short_code = {})
      : Error(message),
        status(http_status),
        field(std::move(field_name)),
        code(std::move(short_code)) {}

  int status;
  std::string field;
  std::string code;  // OpenAI's
};

// The client has gone, or the server is stopping.
inline ApiError cancelled() {
  return {503, "the request was cancelled, since the server is stopping"};
}

}  // namespace puna::serving
