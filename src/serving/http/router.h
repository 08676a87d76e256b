#pragma once

#include "serving/apis/errors.h"
#include "serving/apis/hints.h"
#include "serving/apis/responses/store.h"
#include "serving/http/gate.h"

namespace puna::serving {

// Takes each request through the gate to its route. It logs the outcome, but never the content.
class Router {
 public:
  Router(Catalog& catalog, const GateOptions& gate, bool is_strict, Log log)
      : catalog_(catalog), gate_(gate), hints_(is_strict, log), log_(std::move(log)) {}

  // Answers a request from its header alone, if its body should not be read. It is quick.
  std::optional<HttpResponse> screen(const HttpRequest& head) const;
  // The response to a request that cannot go to its route.
  HttpResponse refuse(const HttpRequest& head, const ApiError& error) const;
  // Answers a request that `screen` has let through. It waits for the model, and does not throw.
  void handle(HttpRequest& request, const Responder& responder) const;

  std::atomic<bool> is_loading = false;  // makes the health check answer 503

 private:
  Catalog& catalog_;
  Gate gate_;
  HintPolicy hints_;
  mutable ResponseStore store_;
  Log log_;
};

}  // namespace puna::serving
