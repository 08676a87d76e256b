#pragma once

#include "serving/apis/fields.h"
#include "serving/apis/hints.h"
#include "serving/requests/completion.h"

namespace puna::serving {

class ResponseStore;

// Where a route sends the events of a streamed response.
class EventStream {
 public:
  virtual ~EventStream() = default;

  virtual void begin() = 0;
  virtual void send(OrderedJson event) = 0;
  // Shows proxies and clients that a silent stream is alive.
  virtual void ping() = 0;
};

// A request in an API's JSON, from HTTP, a line of `puna batch` or the C interface.
class ApiRequest : public RequestContext {
 public:
  // With no `policy` it refuses hints, but still fits a conversation to its template.
  explicit ApiRequest(RequestContext context, const HintPolicy* policy = nullptr)
      : RequestContext(std::move(context)), warnings(policy) {
    is_strict = policy != nullptr && policy->is_strict();
  }

  // Unless the request is strict, replaces each lone surrogate in JSON text, with a warning.
  void mend(std::string& text);
  void set_body(OrderedJson body) { body_ = std::move(body); }
  const OrderedJson& body() const { return body_; }
  // Throws unless the body is an object.
  Fields& fields();
  // The model that the body names, or else the URL's query.
  const ServedModel& model(std::optional<Ability> ability);
  CompletionRequest new_completion() { return {*this, model(Ability::completion)}; }

  // Reads `stream` into `streams`.
  void read_stream(bool by_default = false) {
    streams = fields().flag("stream").value_or(by_default);
  }
  // Reports any field that nothing has read, starts the request, and then begins the stream.
  std::unique_ptr<Completion> start(const CompletionRequest& request);
  // Waits for the next event, and keeps the stream open meanwhile. Empty after the last.
  // `on_ping` is called with each ping.
  std::optional<Event> next_event(Completion& completion,
                                  const std::function<void()>& on_ping = {}) const;
  // Moves the warnings so far into a response, or into an event of a stream.
  OrderedJson with_warnings(OrderedJson json);
  // Does nothing unless the response is streamed.
  void send_event(OrderedJson event);

  std::string url;
  bool is_from_anthropic_client = false;
  bool streams = false;
  EventStream* stream = nullptr;   // null unless the request came by HTTP
  ResponseStore* store = nullptr;  // likewise
  Warnings warnings;               // about what cannot be honoured in full

 private:
  OrderedJson body_ = OrderedJson::object();
  std::optional<Fields> fields_;
};

}  // namespace puna::serving
