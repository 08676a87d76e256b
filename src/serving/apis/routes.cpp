#include "serving/apis/routes.h"

#include <fmt/format.h>

namespace puna::serving {
namespace {

// A path with /v1 also answers without it, as in llama-server, unless that has a row of its own.
constexpr Route kRoutes[] = {
    {"GET", "/", nullptr, Dialect::llama},
    {"GET", "/props", llama::props, Dialect::llama},
    {"GET", "/metrics", nullptr, Dialect::llama},
    {"GET", "/lora-adapters", llama::adapters, Dialect::llama},
    {"POST", "/lora-adapters", llama::set_adapters, Dialect::llama},
    {"POST", "/completion", llama::completion, Dialect::llama},
    {"POST", "/completions", llama::completion, Dialect::llama},
    {"POST", "/infill", llama::infill, Dialect::llama},
    {"POST", "/tokenize", llama::tokenize, Dialect::llama},
    {"POST", "/detokenize", llama::detokenize, Dialect::llama},
    {"POST", "/apply-template", openai::apply_template, Dialect::llama},
    {"POST", "/embedding", llama::embeddings, Dialect::llama},
    {"POST", "/embeddings", llama::embeddings, Dialect::llama},
    {"POST", "/v1/rerank", llama::rerank, Dialect::llama},
    {"POST", "/v1/reranking", llama::rerank, Dialect::llama},
    {"POST", "/v2/rerank", llama::rerank, Dialect::llama},
    {"GET", "/v1/models", openai::models, Dialect::openai},
    {"POST", "/v1/chat/completions", openai::chat, Dialect::openai},
    {"POST", "/v1/completions", openai::completions, Dialect::openai},
    {"POST", "/v1/embeddings", openai::embeddings, Dialect::openai},
    {"POST", "/v1/responses", openai::responses, Dialect::responses},
    {"POST", "/v1/responses/input_tokens", openai::count_response_tokens, Dialect::responses},
    {"GET", "/v1/responses/ID", openai::get_response, Dialect::responses},
    {"DELETE", "/v1/responses/ID", openai::delete_response, Dialect::responses},
    {"POST", "/v1/messages", anthropic::messages, Dialect::anthropic},
    {"POST", "/v1/messages/count_tokens", anthropic::count_tokens, Dialect::anthropic},
    {"POST", "/api/chat", ollama::chat, Dialect::ollama},
    {"POST", "/api/generate", ollama::generate, Dialect::ollama},
    {"POST", "/api/embed", ollama::embed, Dialect::ollama},
    {"POST", "/api/embeddings", ollama::embed_one, Dialect::ollama},
    {"POST", "/api/show", ollama::show, Dialect::ollama},
    {"GET", "/api/tags", ollama::tags, Dialect::ollama},
    {"GET", "/api/ps", ollama::ps, Dialect::ollama},
    {"GET", "/api/version", ollama::version, Dialect::ollama},
};

std::vector<const Route*> routes_at(std::string_view url) {
  std::string_view path = path_of(url);
  if (path.starts_with("/v1/models/")) path = "/v1/models";
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::string_view last = path.substr(path.rfind('/') + 1);
  if (last.starts_with("resp_") &&
      path.substr(0, path.size() - last.size()).ends_with("/responses/")) {
    path = "/v1/responses/ID";
  }
  std::vector<const Route*> routes;
  for (const Route& route : kRoutes) {
    if (route.path == path || (route.path.starts_with("/v1/") && route.path.substr(3) == path)) {
      routes.push_back(&route);
    }
  }
  return routes;
}

}  // namespace

const Route* find_route(std::string_view method, std::string_view url) {
  const std::vector<const Route*> routes = routes_at(url);
  const auto found = std::ranges::find(routes, method, &Route::method);
  return found != routes.end() ? *found : routes.empty() ? nullptr : routes[0];
}

const Route& require_route(std::string_view method, std::string_view url) {
  const Route* route = find_route(method, url);
  if (route == nullptr) throw ApiError(404, "there is no route " + quote(path_of(url)));
  if (route->method == method) return *route;
  throw ApiError(405, fmt::format("{} takes only {}", route->path, allowed_methods(url)));
}

std::string allowed_methods(std::string_view url) {
  std::set<std::string_view> methods;
  for (const Route* route : routes_at(url)) methods.insert(route->method);
  return fmt::format("{}", fmt::join(methods, ", "));
}

Dialect dialect_of(std::string_view method, std::string_view url) {
  if (const Route* route = find_route(method, url)) return route->dialect;
  return url.starts_with("/api/") ? Dialect::ollama : Dialect::openai;
}

}  // namespace puna::serving
