#include "serving/http/gate.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

#include "serving/apis/errors.h"
#include "serving/apis/writing.h"
#include "serving/http/http.h"

namespace puna::serving {
namespace {

std::string sha256(std::string_view text) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string without_port(const std::string& host) {
  const size_t colon = host.find_last_not_of("0123456789");
  const std::string name =
      colon != std::string::npos && host[colon] == ':' ? host.substr(0, colon) : host;
  return name.starts_with('[') && name.ends_with(']') ? name.substr(1, name.size() - 2) : name;
}

}  // namespace

Gate::Gate(const GateOptions& options) : hosts_{"localhost"} {
  for (const std::string& key : options.keys) key_digests_.insert(sha256(key));
  for (const std::string& host : options.hosts) hosts_.insert(without_port(lower_case(host)));
  for (const std::string& origin : options.origins) {
    origins_.insert(lower_case(origin.substr(0, origin.size() - (origin.ends_with('/') ? 1 : 0))));
  }
}

bool Gate::is_listed(const std::string& origin) const {
  return origins_.contains("*") || origins_.contains(lower_case(origin));
}

void Gate::check_site(const HttpRequest& request) const {
  // Against DNS rebinding: another site can point its name at this machine, but not an IP address.
  const std::string host = lower_case(request.header("host").value_or("localhost"));
  const std::string name = without_port(host);
  if (!hosts_.contains("*") && !hosts_.contains(name) && !is_ip_address(name)) {
    throw ApiError(403, fmt::format("the Host {} is not allowed; give the server --allow-host with "
                                    "that name",
                                    quote(name)));
  }
  const std::optional<std::string> origin = request.header("origin");
  if (origin && *origin != "http://" + host && *origin != "https://" + host &&
      !is_listed(*origin)) {
    throw ApiError(403, fmt::format("the Origin {} is not allowed; give the server --allow-origin "
                                    "with that origin",
                                    quote(*origin)));
  }
}

std::string Gate::check_key(const HttpRequest& request) const {
  if (key_digests_.empty()) return {};
  constexpr std::string_view kScheme = "bearer ";
  const std::string authorization = request.header("authorization").value_or("");
  const bool is_bearer = lower_case(authorization).starts_with(kScheme);
  for (const std::string& key : {is_bearer ? authorization.substr(kScheme.size()) : "",
                                 request.header("x-api-key").value_or("")}) {
    if (std::string digest = sha256(key); key_digests_.contains(digest)) return digest;
  }
  throw ApiError(401,
                 "the API key is missing or wrong; send one that the server was given with "
                 "--api-key, as Authorization: Bearer KEY or as x-api-key",
                 "invalid_api_key");
}

HttpResponse Gate::with_headers(const HttpRequest& request, HttpResponse response) const {
  auto& headers = response.headers;
  headers.insert(headers.end(),
                 {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
  const std::optional<std::string> origin = request.header("origin");
  if (!origin || !is_listed(*origin)) return response;
  headers.insert(headers.end(), {{"Access-Control-Allow-Origin", *origin}, {"Vary", "Origin"}});
  if (request.method != "OPTIONS") return response;
  headers.insert(headers.end(), {{"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                                 {"Access-Control-Allow-Headers",
                                  request.header("access-control-request-headers").value_or("*")},
                                 {"Access-Control-Max-Age", "600"}});
  return response;
}

}  // namespace puna::serving
