#pragma once

#include "serving/apis/api_request.h"
#include "serving/apis/errors.h"

namespace puna::serving {

// Translates an API's JSON to a typed request, runs that, and returns the response in the API's
// JSON. When streaming, it returns the last event, or null if it has sent them all.
using Handler = OrderedJson(ApiRequest& api);

struct Route {
  std::string_view method;
  std::string_view path;
  Handler* handler;  // null for a response that is not JSON, which the HTTP router makes
  Dialect dialect;
};

inline std::string_view path_of(std::string_view url) { return url.substr(0, url.find('?')); }

// The route for this method and URL, or else one at the URL for another method, or else null.
const Route* find_route(std::string_view method, std::string_view url);
// The same, but it throws a 404 or a 405 unless the route takes the request.
const Route& require_route(std::string_view method, std::string_view url);
// The methods that a URL takes, as an Allow header lists them.
std::string allowed_methods(std::string_view url);
// The dialect in which to report an error, even if the URL has no route.
Dialect dialect_of(std::string_view method, std::string_view url);

namespace openai {
Handler models, chat, apply_template, completions, embeddings;
Handler responses, count_response_tokens, get_response, delete_response;
}  // namespace openai

namespace anthropic {
Handler messages, count_tokens;
}  // namespace anthropic

namespace ollama {
Handler chat, generate, embed, embed_one, tags, show, ps, version;

// Accepts the options that say how Ollama would load a model.
void accept_loading_options(Fields& options);
// Whether `keep_alive` asks to unload the model after the request. Other durations are not kept
// to: a model stays loaded until its memory is needed.
bool read_unload(Fields& fields);
inline int64_t nanoseconds(double seconds) { return int64_t(seconds * 1e9); }
}  // namespace ollama

namespace llama {
Handler completion, infill, tokenize, detokenize, embeddings, rerank, props, adapters, set_adapters;

// The page of /metrics, in Prometheus's text format.
std::string metrics(const Catalog& catalog);
// The options, under the names that a request would give them.
OrderedJson settings_json(const ServedModel& model, const GenerateOptions& options);
// The same for the model's defaults.
OrderedJson default_settings_json(const ServedModel& model, const GenerateOptions& defaults);
// In llama-server's own API, and only there, this seed asks for a random one.
inline constexpr uint64_t kAnySeed = UINT32_MAX;
}  // namespace llama

}  // namespace puna::serving
