#include "serving/apis/call.h"

#include "base/percent_coding.h"
#include "serving/apis/encoding.h"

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

OrderedJson error_json(Dialect dialect, const ApiError& error) {
  if (dialect == Dialect::ollama) return {{"error", error.what()}};
  OrderedJson inner = {{"message", error.what()}, {"type", error_type(dialect, error)}};
  if (dialect == Dialect::anthropic) return {{"type", "error"}, {"error", inner}};
  inner["param"] = or_null(error.field);
  inner["code"] = dialect == Dialect::llama ? OrderedJson(error.status) : or_null(error.code);
  return {{"error", inner}};
}

void gather_texts(const OrderedJson& json, std::string& texts) {
  if (json.is_string()) texts += json.get_ref<const std::string&>();
  if (!json.is_structured()) return;
  for (const OrderedJson& item : json) gather_texts(item, texts);
}

std::optional<std::string> query_value(std::string_view target, std::string_view name) {
  for (size_t at = target.find('?'); at != std::string_view::npos; at = target.find('&', at + 1)) {
    const std::string_view pair = target.substr(at + 1, target.find('&', at + 1) - at - 1);
    if (pair.substr(0, pair.find('=')) != name || pair.size() == name.size()) continue;
    std::string value(pair.substr(name.size() + 1));
    std::ranges::replace(value, '+', ' ');
    return percent_decoded(value);
  }
  return std::nullopt;
}

}  // namespace

HttpResponse error_response(Dialect dialect, const ApiError& error) {
  HttpResponse response{.status = error.status, .body = to_text(error_json(dialect, error))};
  if (error.status == 401) response.headers = {{"WWW-Authenticate", "Bearer"}};
  if (error.status == 429 || error.status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

Call::Call(Catalog& served, HttpRequest& http, Responder& responder, Dialect dialect,
           std::string key)
    : catalog(served),
      request(http),
      owner(std::move(key)),
      responder_(responder),
      dialect_(dialect) {}

Fields& Call::fields() {
  if (!fields_) {
    body_ = request.method == "POST"
                ? parse_ordered_json(std::exchange(request.body, {}), "the body")
                : OrderedJson::object();
    fields_.emplace(body_, "");
  }
  return *fields_;
}

const ServedModel& Call::model(std::optional<Ability> ability) {
  const std::optional<std::string> name = fields().text("model");
  const ServedModel& found =
      catalog.find(name ? name : query_value(request.target, "model"), ability);
  std::string texts;
  gather_texts(body_, texts);
  if (auto notice = left_out_notice(found.tokenizer, texts)) warnings = {std::move(*notice)};
  return found;
}

void Call::add_warnings(OrderedJson& json) {
  OrderedJson& first = json.is_array() && !json.empty() ? json[0] : json;
  if (!warnings.empty() && first.is_object()) first["warnings"] = std::exchange(warnings, {});
}

void Call::reply(OrderedJson json) {
  add_warnings(json);
  send({.body = to_text(json)});
}

void Call::send(HttpResponse response) {
  status_ = response.status;
  responder_.send(std::move(response));
}

void Call::begin_stream() {
  responder_.begin(
      {.type = dialect_ == Dialect::ollama ? "application/x-ndjson" : "text/event-stream",
       .headers = {{"X-Accel-Buffering", "no"}}});
  is_streaming_ = true;
}

void Call::stream(OrderedJson event) {
  add_warnings(event);
  if (dialect_ == Dialect::ollama) return responder_.write(to_text(event) + "\n");
  if (dialect_ == Dialect::responses) event["sequence_number"] = events_++;
  const bool is_named = dialect_ == Dialect::responses || dialect_ == Dialect::anthropic;
  responder_.write(fmt::format("{}data: {}\n\n",
                               is_named ? "event: " + event["type"].get<std::string>() + "\n" : "",
                               to_text(event)));
}

void Call::end_stream() {
  if (dialect_ == Dialect::openai) responder_.write("data: [DONE]\n\n");
}

void Call::ping() {
  if (is_streaming_ && dialect_ != Dialect::ollama) responder_.write(": ping\n\n");
}

void Call::fail(const ApiError& error) {
  if (!is_streaming_) return send(error_response(dialect_, error));
  status_ = error.status;
  OrderedJson event = error_json(dialect_, error);
  if (dialect_ == Dialect::responses) {
    event.update({{"type", "error"},
                  {"code", "server_error"},
                  {"message", error.what()},
                  {"param", nullptr}});
  }
  stream(std::move(event));
}

}  // namespace puna::serving
