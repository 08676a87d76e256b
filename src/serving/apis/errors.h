#pragma once

#include "base/error.h"
#include "base/json.h"

namespace puna::serving {

// Whose API a route belongs to, which decides the form of its errors and streams.
enum class Dialect { openai, responses, anthropic, ollama, llama };

// An error as the APIs report it.
struct ApiError : Error {
  ApiError(int http_status, const std::string& message, std::string openai_code = {},
           std::string field_name = {})
      : Error(message),
        status(http_status),
        code(std::move(openai_code)),
        field(std::move(field_name)) {}

  int status;
  std::string code;
  std::string field;
  OrderedJson details = OrderedJson::object();  // more members for the error's object
};

// Gives any exception its status and code.
ApiError to_api_error(const std::exception& error);
OrderedJson error_json(Dialect dialect, const ApiError& error);

}  // namespace puna::serving
