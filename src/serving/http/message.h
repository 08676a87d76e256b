#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "serving/requests/memory.h"

// Requests and responses as the router sees them, with no sockets.
namespace puna::serving {

struct HttpRequest {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers = {};  // by their names in lower case
  std::string body = {};
  // Set when nobody waits for the answer any more.
  std::shared_ptr<std::atomic<bool>> cancel = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<RequestMemory> memory = std::make_shared<RequestMemory>();

  std::optional<std::string> header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional(found->second);
  }
};

struct HttpResponse {
  int status = 200;
  std::string type = "application/json";
  std::string body = {};
  std::vector<std::pair<std::string, std::string>> headers = {};
  bool streams = false;  // the body follows by Responder::write
};

// Where the router sends a response. Neither function waits for the client. If there is no memory
// to keep the bytes for it, `send` throws for a body with the status 200, and `write` hangs up.
struct Responder {
  std::function<void(HttpResponse)> send;
  std::function<void(std::string)> write;
};

// The chat page, with a policy that lets only its own scripts run, and reach only this server.
HttpResponse chat_page(int status);

}  // namespace puna::serving
