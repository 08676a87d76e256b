#include "serving/apis/errors.h"

#include "serving/catalog/request_error.h"

namespace puna::serving {
namespace {

const char* error_type(Dialect dialect, const ApiError& error) {
  const bool is_anthropic = dialect == Dialect::anthropic;
  if (dialect == Dialect::llama && error.code == "context_length_exceeded") {
    return "exceed_context_size_error";
  }
  switch (error.status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return is_anthropic ? "request_too_large" : "invalid_request_error";
    case 429: return "rate_limit_error";
    case 500: return is_anthropic ? "api_error" : "server_error";
    case 503: return is_anthropic ? "overloaded_error" : "unavailable_error";
    default: return "invalid_request_error";
  }
}

OrderedJson or_null(const std::string& text) {
  return text.empty() ? OrderedJson() : OrderedJson(text);
}

}  // namespace

ApiError to_api_error(const std::exception& error) {
  if (const auto* ready = dynamic_cast<const ApiError*>(&error)) return *ready;
  const char* message = error.what();
  if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&error)) {
    ApiError full(400, message, "context_length_exceeded");
    full.details = {{"n_prompt_tokens", overflow->prompt_tokens},
                    {"n_ctx", overflow->context_size}};
    return full;
  }
  const auto* typed = dynamic_cast<const RequestError*>(&error);
  if (typed == nullptr) return {dynamic_cast<const Error*>(&error) ? 400 : 500, message};
  switch (typed->kind) {
    case RequestError::invalid: return {400, message, "", typed->field};
    case RequestError::unknown_field: return {400, message, "unsupported_parameter", typed->field};
    case RequestError::unknown_model: return {404, message, "model_not_found", typed->field};
    case RequestError::out_of_memory: return {500, message, "out_of_memory"};
    case RequestError::busy: return {429, message};
    case RequestError::cancelled: return {503, message};
    default: return {500, message};
  }
}

OrderedJson error_json(Dialect dialect, const ApiError& error) {
  if (dialect == Dialect::ollama) return {{"error", error.what()}};
  OrderedJson inner = {{"message", error.what()}, {"type", error_type(dialect, error)}};
  if (dialect == Dialect::anthropic) return {{"type", "error"}, {"error", inner}};
  inner["param"] = or_null(error.field);
  inner["code"] = dialect == Dialect::llama ? OrderedJson(error.status) : or_null(error.code);
  inner.update(error.details);
  return {{"error", inner}};
}

}  // namespace puna::serving
