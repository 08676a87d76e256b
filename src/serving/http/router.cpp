#include "serving/http/router.h"

#include "serving/apis/routes.h"
#include "text/tokenizer/models/word_cache.h"

namespace puna::serving {
namespace {

std::string_view method_of(const HttpRequest& request) {
  return request.method == "HEAD" ? "GET" : std::string_view(request.method);
}

HttpResponse error_response(Dialect dialect, const ApiError& error) {
  HttpResponse response{.status = error.status, .body = to_text(error_json(dialect, error))};
  if (error.status == 401) response.headers = {{"WWW-Authenticate", "Bearer"}};
  if (error.status == 429 || error.status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

bool is_health_check(const HttpRequest& request) {
  return path_of(request.target) == "/health" || path_of(request.target) == "/v1/health";
}

// The route's path and not the request's, in which a client may put anything.
std::string logged_name(const HttpRequest& request) {
  const Route* route = find_route(method_of(request), request.target);
  return route ? fmt::format("{} {}", route->method, route->path) : "(no such route)";
}

// Frames a route's events: lines of JSON for Ollama, and server-sent events for the other APIs.
class HttpEventStream final : public EventStream {
 public:
  HttpEventStream(const Responder& responder, Dialect dialect, HttpResponse head)
      : responder_(responder), dialect_(dialect), head_(std::move(head)) {}

  bool has_begun() const { return head_.streams; }

  void begin() override {
    head_.type = dialect_ == Dialect::ollama ? "application/x-ndjson" : "text/event-stream";
    head_.streams = true;
    responder_.send(head_);
  }

  void send(OrderedJson event) override {
    if (dialect_ == Dialect::ollama) return responder_.write(to_text(event) + "\n");
    if (dialect_ == Dialect::responses) event["sequence_number"] = events_++;
    const bool is_named = dialect_ == Dialect::responses || dialect_ == Dialect::anthropic;
    responder_.write(fmt::format(
        "{}data: {}\n\n", is_named ? "event: " + event["type"].get<std::string>() + "\n" : "",
        to_text(event)));
  }

  void ping() override {
    if (dialect_ != Dialect::ollama) responder_.write(": ping\n\n");
  }

 private:
  const Responder& responder_;
  Dialect dialect_;
  HttpResponse head_;
  int events_ = 0;
};

// The last event of a stream that has failed.
OrderedJson error_event(Dialect dialect, const ApiError& error) {
  OrderedJson event = error_json(dialect, error);
  if (dialect != Dialect::responses) return event;
  event.update({{"type", "error"},
                {"code", error.code.empty() ? "server_error" : error.code},
                {"message", error.what()},
                {"param", nullptr}});
  return event;
}

// Empty if the route has streamed its response.
std::optional<HttpResponse> run_route(const Route& route, HttpRequest& request, ApiRequest& api,
                                      const HttpEventStream& stream) {
  if (route.path == "/") return chat_page(200);
  if (route.path == "/metrics") {
    return HttpResponse{.type = "text/plain; version=0.0.4", .body = llama::metrics(api.catalog)};
  }
  const PrivateWords private_words;
  api.url = request.target;
  api.is_from_anthropic_client = request.header("anthropic-version").has_value();
  if (route.method == "POST") {
    api.memory->begin_preparing(request.body.size(), parsed_json_bytes(request.body), *api.cancel);
    api.mend(request.body);
    api.set_body(parse_ordered_json(std::exchange(request.body, {}), "the body"));
    api.memory->body.release();
  }
  OrderedJson json = route.handler(api);
  if (!stream.has_begun()) return HttpResponse{.body = to_text(api.with_warnings(std::move(json)))};
  if (!json.is_null()) api.send_event(std::move(json));
  return std::nullopt;
}

}  // namespace

std::optional<HttpResponse> Router::screen(const HttpRequest& head) const {
  try {
    gate_.check_site(head);
    if (head.method == "OPTIONS" && head.header("origin"))
      return gate_.with_headers(head, {204, ""});
    if (is_health_check(head)) {
      return gate_.with_headers(head, is_loading
                                          ? error_response(Dialect::llama, {503, "Loading model"})
                                          : HttpResponse{.body = R"({"status":"ok"})"});
    }
    gate_.check_key(head);
    require_route(method_of(head), head.target);
    if (head.header("content-encoding").value_or("identity") == "identity") return std::nullopt;
    return refuse(head, {415, "a Content-Encoding is not supported; send the body as it is"});
  } catch (const ApiError& error) {
    return refuse(head, error);
  }
}

HttpResponse Router::refuse(const HttpRequest& head, const ApiError& error) const {
  if (!is_health_check(head)) log_(fmt::format("{} {}", logged_name(head), error.status));
  // A browser cannot send a key until the page has asked for it, and it shows a 401's body.
  const bool is_browser = head.header("accept").value_or("").find("text/html") != std::string::npos;
  if (error.status == 401 && path_of(head.target) == "/" && is_browser) {
    return gate_.with_headers(head, chat_page(401));
  }
  const Dialect dialect = head.header("anthropic-version")
                              ? Dialect::anthropic
                              : dialect_of(method_of(head), head.target);
  HttpResponse response = error_response(dialect, error);
  if (error.status == 405) response.headers.emplace_back("Allow", allowed_methods(head.target));
  return gate_.with_headers(head, std::move(response));
}

void Router::handle(HttpRequest& request, const Responder& responder) const {
  const Clock::time_point start = Clock::now();
  const Route& route = require_route(method_of(request), request.target);
  HttpEventStream stream(responder, route.dialect,
                         gate_.with_headers(request, {.headers = {{"X-Accel-Buffering", "no"}}}));
  ApiRequest api({catalog_, request.cancel, gate_.check_key(request)}, &hints_);
  api.stream = &stream;
  api.store = &store_;
  api.memory = request.memory;
  int status = 200;
  try {
    if (std::optional<HttpResponse> response = run_route(route, request, api, stream)) {
      api.memory->release_reply();  // only the body is left of it
      responder.send(gate_.with_headers(request, std::move(*response)));
    } else if (route.dialect == Dialect::openai) {
      responder.write("data: [DONE]\n\n");
    }
  } catch (const std::exception& thrown) {
    const ApiError error = to_api_error(thrown);
    status = error.status;
    if (stream.has_begun()) {
      api.send_event(error_event(route.dialect, error));
    } else {
      responder.send(gate_.with_headers(request, error_response(route.dialect, error)));
    }
  }
  if (route.method == "GET" && status == 200) return;
  log_(fmt::format("{} {} in {:.2f} s; tokens: {} in the prompt, {} cached, {} in the reply",
                   logged_name(request), status == 503 ? "cancelled" : std::to_string(status),
                   seconds_since(start), api.usage.prompt_tokens, api.usage.cached_tokens,
                   api.usage.reply_tokens));
}

}  // namespace puna::serving
