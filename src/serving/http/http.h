#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace puna::serving {

class Router;

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 for any that is free
  uint64_t max_body_bytes = uint64_t{16} << 20;
  uint64_t request_memory = 0;  // see RequestBudgets; it must be set
  int max_requests = 1024;      // POSTs that are running or waiting
  int idle_seconds = 60;
  int drain_seconds = 60;
};

// Whether only this machine can reach a server on `host`. It opens no socket.
bool is_loopback(const std::string& host);
bool is_ip_address(const std::string& host);
std::string machine_name();

// One thread does all the reading and writing, and each request has a thread while it is handled.
class HttpServer {
 public:
  // Listens at once. `router` must outlive it.
  HttpServer(const HttpOptions& options, const Router& router,
             std::function<void(std::string_view)> log);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const std::string& url() const;

  // Serves until SIGTERM, SIGINT or `stop`, and then until the requests under way have ended. A
  // second signal, or the end of the drain time, cancels those.
  void run();
  void stop();  // from any thread

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace puna::serving
