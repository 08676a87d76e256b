#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Requests and responses as the router sees them, with no sockets.
namespace puna::serving {

struct HttpRequest {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers = {};  // by their names in lower case
  std::string body = {};
  // Set when nobody waits for the answer any more.
  std::shared_ptr<std::atomic<bool>> cancel = std::make_shared<std::atomic<bool>>();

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
};

// Takes a whole response by `send`, or a stream by `begin` and `write`. None waits for the client.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void send(HttpResponse response) = 0;
  virtual void begin(HttpResponse head) = 0;
  virtual void write(std::string bytes) = 0;
};

// The chat page, with a policy that lets only its own scripts run, and reach only this server.
HttpResponse chat_page(int status);

}  // namespace puna::serving
