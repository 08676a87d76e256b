#pragma once

#include "base/error.h"

namespace puna::serving {

// Why a request got no reply. Each API has its own status and wording for a kind. Any other Error
// that leaves a request counts as `invalid`.
struct RequestError : Error {
  enum Kind {
    invalid,
    unknown_field,
    unknown_model,
    context_overflow,
    out_of_memory,
    busy,       // other requests hold what it needs, so it may be tried again
    failed,     // through no fault of the request
    cancelled,  // the client has gone, or the server is stopping
  };

  RequestError(Kind error_kind, const std::string& message, std::string field_name = {})
      : Error(message), kind(error_kind), field(std::move(field_name)) {}

  Kind kind;
  std::string field;  // the one at fault, if there is one
};

// A prompt that leaves no room for a reply.
struct ContextOverflow : RequestError {
  ContextOverflow(const std::string& message, size_t tokens, int context)
      : RequestError(context_overflow, message), prompt_tokens(tokens), context_size(context) {}

  size_t prompt_tokens;
  int context_size;
};

inline RequestError cancelled() {
  return {RequestError::cancelled, "the request was cancelled, since the server is stopping"};
}

inline RequestError out_of_request_memory() {
  return {RequestError::busy,
          "other requests hold the memory that this one needs; try again soon, or raise "
          "--request-memory"};
}

}  // namespace puna::serving
