#pragma once

#include <set>

#include "serving/apis/exchange.h"

namespace puna::server {

using namespace serving;

struct GateOptions {
  std::vector<std::string> keys;
  std::vector<std::string> hosts;    // beside localhost and IP addresses
  std::vector<std::string> origins;  // beside the server's own; either list may hold "*"
};

// Stands before every route. Each check throws an ApiError that names the option that would allow.
class Gate {
 public:
  explicit Gate(const GateOptions& options);

  // Keeps out the pages of other sites, which any browser on this machine can be made to run.
  void check_site(const HttpRequest& request) const;
  // Returns whose request it is.
  std::string check_key(const HttpRequest& request) const;

  // What lets a listed site read the response.
  void add_headers(const HttpRequest& request, HttpResponse& response) const;

 private:
  bool is_listed(const std::string& origin) const;

  std::set<std::string> key_digests_;  // so that no comparison's time tells anything of a key
  std::set<std::string> hosts_;
  std::set<std::string> origins_;
};

}  // namespace puna::server
