#pragma once

#include <set>

#include "serving/http/message.h"

namespace puna::serving {

struct GateOptions {
  std::vector<std::string> keys;
  std::vector<std::string> hosts;    // beside localhost and IP addresses
  std::vector<std::string> origins;  // beside the server's own and desktop apps'; both may have `*`
  bool serves_other_machines = false;
};

// Access control for every route. A check throws an ApiError that names the option to get past it.
class Gate {
 public:
  explicit Gate(const GateOptions& options);

  // Keeps out the pages of other sites, which any browser on this machine can be made to run.
  void check_site(const HttpRequest& request) const;
  // Returns the key's digest, which is the owner of the request's cached prefixes.
  std::string check_key(const HttpRequest& request) const;

  // Adds the headers of every response, and the CORS headers for a listed origin.
  HttpResponse with_headers(const HttpRequest& request, HttpResponse response) const;

 private:
  bool is_listed(const std::string& origin) const;
  bool is_private_name(const std::string& name) const;

  std::set<std::string> key_digests_;  // digests, so that the time of a lookup leaks no key
  std::set<std::string> hosts_;
  std::set<std::string> origins_;
  bool serves_other_machines_;
  std::string machine_name_;
};

}  // namespace puna::serving
