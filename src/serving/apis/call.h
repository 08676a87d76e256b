#pragma once

#include "serving/apis/fields.h"
#include "serving/catalog/catalog.h"
#include "serving/requests/api_error.h"

namespace puna::serving {

// How an API writes its errors and its streams.
enum class Dialect { openai, responses, anthropic, ollama, llama };

HttpResponse error_response(Dialect dialect, const ApiError& error);

// One request on its way through a route.
class Call {
 public:
  Call(Catalog& served, HttpRequest& http, Responder& responder, Dialect dialect, std::string key);

  // The body's. Parses it on first use.
  Fields& fields();
  // By the body's `model`, or the query's.
  const ServedModel& model(std::optional<Ability> ability);

  void send(HttpResponse response);
  void reply(OrderedJson json);

  void begin_stream();
  // An event's name is its type, in the APIs that name them.
  void stream(OrderedJson event);
  void end_stream();
  // Shows proxies and clients that a silent stream is alive.
  void ping();

  // As a response or, once a stream has begun, as its last event.
  void fail(const ApiError& error);
  int status() const { return status_; }

  Catalog& catalog;
  HttpRequest& request;
  std::string owner;  // of cached prefixes
  Usage usage;        // for the log
  // What could not be honoured in full. They go in the response, or in a stream's first event.
  std::vector<std::string> warnings;

 private:
  void add_warnings(OrderedJson& json);

  Responder& responder_;
  Dialect dialect_;
  OrderedJson body_;
  std::optional<Fields> fields_;
  bool is_streaming_ = false;
  int events_ = 0;
  int status_ = 200;
};

}  // namespace puna::serving
