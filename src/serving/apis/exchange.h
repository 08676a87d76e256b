#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// HTTP as the APIs see it, with no sockets.
namespace puna::serving {

// Takes one line, from any thread.
using Log = std::function<void(std::string_view)>;

struct HttpRequest {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers = {};  // by their names in lower case
  std::string body = {};
  // Set when nobody waits for the answer any more.
  std::shared_ptr<std::atomic<bool>> cancel = std::make_shared<std::atomic<bool>>();

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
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

// Takes one `send`, or one `begin` and any number of `write`s. None waits for the client.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void send(HttpResponse response) = 0;
  virtual void begin(HttpResponse head) = 0;
  virtual void write(std::string bytes) = 0;
};

class Handler {
 public:
  virtual ~Handler() = default;

  // Answers a request from its header alone, if its body should not be read. It must be quick.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head) = 0;
  virtual HttpResponse refusal(const HttpRequest& head, int status, const std::string& why) = 0;
  // Runs on a thread of its own, and does not throw.
  virtual void handle(HttpRequest& request, Responder& responder) = 0;
};

}  // namespace puna::serving
