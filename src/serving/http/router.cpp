#include "serving/http/router.h"

#include "serving/apis/apis.h"
#include "serving/apis/call.h"
#include "serving/http/page.h"

namespace puna::server {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;
  void (*answer)(Call&);
  Dialect dialect;
};

void page(Call& call) { call.send(chat_page(200)); }

// A path with /v1 also answers without it, as in llama-server, unless that has a row of its own.
constexpr Route kRoutes[] = {
    {"GET", "/", page, Dialect::llama},
    {"GET", "/props", llama::props, Dialect::llama},
    {"GET", "/metrics", llama::metrics, Dialect::llama},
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
    {"GET", "/v1/models", openai::models, Dialect::openai},
    {"POST", "/v1/chat/completions", openai::chat, Dialect::openai},
    {"POST", "/v1/completions", openai::completions, Dialect::openai},
    {"POST", "/v1/embeddings", openai::embeddings, Dialect::openai},
    {"POST", "/v1/responses", openai::responses, Dialect::responses},
    {"POST", "/v1/responses/input_tokens", openai::count_response_tokens, Dialect::responses},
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

std::string_view method_of(const HttpRequest& request) {
  return request.method == "HEAD" ? "GET" : std::string_view(request.method);
}

std::vector<const Route*> routes_at(std::string_view path) {
  if (path.starts_with("/v1/models/")) path = "/v1/models";
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  std::vector<const Route*> routes;
  for (const Route& route : kRoutes) {
    if (route.path == path || (route.path.starts_with("/v1/") && route.path.substr(3) == path)) {
      routes.push_back(&route);
    }
  }
  return routes;
}

// The first with the request's path and method, or else with its path.
const Route* find_route(const HttpRequest& request) {
  const std::vector<const Route*> routes = routes_at(request.path());
  const auto found = std::ranges::find(routes, method_of(request), &Route::method);
  return found != routes.end() ? *found : routes.empty() ? nullptr : routes[0];
}

Dialect dialect_of(const HttpRequest& request) {
  if (request.header("anthropic-version")) return Dialect::anthropic;
  if (const Route* route = find_route(request)) return route->dialect;
  return request.path().starts_with("/api/") ? Dialect::ollama : Dialect::openai;
}

bool is_health_check(const HttpRequest& request) {
  return request.path() == "/health" || request.path() == "/v1/health";
}

// Only our own words, since a client may put anything in a path.
std::string logged_name(const HttpRequest& request) {
  const Route* route = find_route(request);
  return route ? fmt::format("{} {}", route->method, route->path) : "(no such route)";
}

class GatedResponder final : public Responder {
 public:
  GatedResponder(const Gate& gate, const HttpRequest& request, Responder& inner)
      : gate_(gate), request_(request), inner_(inner) {}

  void send(HttpResponse response) override { inner_.send(marked(std::move(response))); }
  void begin(HttpResponse head) override { inner_.begin(marked(std::move(head))); }
  void write(std::string bytes) override { inner_.write(std::move(bytes)); }

 private:
  HttpResponse marked(HttpResponse response) const {
    gate_.add_headers(request_, response);
    return response;
  }

  const Gate& gate_;
  const HttpRequest& request_;
  Responder& inner_;
};

}  // namespace

Router::Router(Catalog& catalog, const GateOptions& gate, Log log)
    : catalog_(catalog), gate_(gate), log_(std::move(log)) {}

std::optional<HttpResponse> Router::answer_from_header(const HttpRequest& head) const {
  gate_.check_site(head);
  if (head.method == "OPTIONS" && head.header("origin")) return HttpResponse{204, ""};
  if (is_health_check(head)) {
    if (is_loading) return error_response(Dialect::llama, ApiError(503, "Loading model"));
    return HttpResponse{.body = R"({"status":"ok"})"};
  }
  gate_.check_key(head);
  const Route* route = find_route(head);
  if (route == nullptr)
    throw ApiError(404, fmt::format("there is no route {}", quote(head.path())));
  if (route->method == method_of(head)) {
    if (head.header("content-encoding").value_or("identity") == "identity") return std::nullopt;
    throw ApiError(415, "a Content-Encoding is not supported; send the body as it is");
  }
  std::string allowed(route->method);
  for (const Route* other : routes_at(head.path())) {
    if (other->method != route->method) allowed += fmt::format(", {}", other->method);
  }
  HttpResponse response = error_response(
      dialect_of(head), ApiError(405, fmt::format("{} takes only {}", route->path, allowed)));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

HttpResponse Router::sent_at_once(const HttpRequest& head, HttpResponse response) const {
  gate_.add_headers(head, response);
  if (response.status >= 400 && !is_health_check(head)) {
    log_(fmt::format("{} {}", logged_name(head), response.status));
  }
  return response;
}

std::optional<HttpResponse> Router::screen(const HttpRequest& head) {
  try {
    std::optional<HttpResponse> response = answer_from_header(head);
    return response ? std::optional(sent_at_once(head, std::move(*response))) : std::nullopt;
  } catch (const ApiError& error) {
    // A browser cannot send a key until the page has asked for it, and it shows a 401's body.
    const bool shows_page =
        error.status == 401 && head.path() == "/" &&
        head.header("accept").value_or("").find("text/html") != std::string::npos;
    return sent_at_once(head,
                        shows_page ? chat_page(401) : error_response(dialect_of(head), error));
  }
}

HttpResponse Router::refusal(const HttpRequest& head, int status, const std::string& why) {
  return sent_at_once(head, error_response(dialect_of(head), ApiError(status, why)));
}

void Router::handle(HttpRequest& request, Responder& responder) {
  const Clock::time_point start = Clock::now();
  const Route& route = *find_route(request);
  GatedResponder gated(gate_, request, responder);
  Call call(catalog_, request, gated, route.dialect, gate_.check_key(request));
  try {
    route.answer(call);
  } catch (const ApiError& error) {
    call.fail(error);
  } catch (const Error& error) {
    call.fail(ApiError(400, error.what()));
  } catch (const std::exception& error) {
    call.fail(ApiError(500, error.what()));
  }
  if (route.method == "GET" && call.status() == 200) return;
  const Usage& usage = call.usage;
  log_(fmt::format(
      "{} {} in {:.2f} s; tokens: {} in the prompt, {} cached, {} in the reply",
      logged_name(request), call.status() == 503 ? "cancelled" : std::to_string(call.status()),
      seconds_since(start), usage.prompt_tokens, usage.cached_tokens, usage.reply_tokens));
}

}  // namespace puna::server
