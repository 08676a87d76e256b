#pragma once

// GET requests over libcurl, with redirects followed here so that the token stays on one origin.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "weights/hub/settings.h"

namespace puna::hub {

// A failure that is worth a retry.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, uint64_t wait = 0)
      : Error(message), wait_seconds(wait) {}

  uint64_t wait_seconds;  // before the retry, if the server said
};

struct Response {
  long status = 0;
  std::string url;                             // after redirects
  std::map<std::string, std::string> headers;  // names in capitals

  std::string header(const std::string& name) const;
  std::string next_page() const;  // from the Link header; empty on the last page
};

// Takes the body of a successful response, piece by piece. It may throw.
using Receiver = std::function<void(const Response&, std::string_view bytes)>;

// scheme://host:port, or empty for anything but an HTTP or HTTPS address.
std::string origin_of(const std::string& url);

std::string escape_path(std::string_view path);

class Http {
 public:
  // `heartbeat` is as Events::heartbeat.
  explicit Http(Connection settings, std::function<void()> heartbeat = {});

  // Returns the response whatever its status, and throws if the transfer itself fails.
  Response get(std::string url, uint64_t first_byte, const Receiver& receive);

  const Connection& settings() const { return settings_; }
  bool is_hub(const std::string& url) const { return origin_of(url) == hub_origin_; }
  bool has_answered() const { return has_answered_; }

 private:
  Response get_once(const std::string& url, uint64_t first_byte, const Receiver& receive);

  Connection settings_;
  std::function<void()> heartbeat_;
  std::string hub_origin_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // kept, so that connections are reused
  bool has_answered_ = false;
};

}  // namespace puna::hub
