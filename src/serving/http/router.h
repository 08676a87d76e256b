#pragma once

#include "serving/catalog/catalog.h"
#include "serving/http/gate.h"

namespace puna::server {

// Takes each request through the gate to its route, and logs how it went, but nothing that it says.
class Router final : public Handler {
 public:
  Router(Catalog& catalog, const GateOptions& gate, Log log);

  std::optional<HttpResponse> screen(const HttpRequest& head) override;
  HttpResponse refusal(const HttpRequest& head, int status, const std::string& why) override;
  void handle(HttpRequest& request, Responder& responder) override;

  std::atomic<bool> is_loading = false;  // which the health check tells

 private:
  std::optional<HttpResponse> answer_from_header(const HttpRequest& head) const;
  HttpResponse sent_at_once(const HttpRequest& head, HttpResponse response) const;

  Catalog& catalog_;
  Gate gate_;
  Log log_;
};

}  // namespace puna::server
