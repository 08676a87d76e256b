#include "serving/http/gate.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

#include "base/text.h"
#include "serving/apis/errors.h"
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

// A `*` in the pattern stands for any text.
bool matches_wildcards(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return text == pattern;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + star);
  }
  return text.ends_with(pattern);
}

// Whether a host or an origin has only numbers after its scheme.
bool is_numeric_site(std::string_view site) {
  site.remove_prefix(site.rfind('/') + 1);
  return site.find_first_not_of("0123456789.:*") == std::string_view::npos &&
         site.find('.') != std::string_view::npos;
}

bool matches_any(const std::set<std::string>& patterns, std::string_view site) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    // 192.168.* is meant for addresses, and anyone can have a name such as 192.168.example.com.
    return matches_wildcards(pattern, site) && (!is_numeric_site(pattern) || is_numeric_site(site));
  });
}

}  // namespace

// The origins are those of Electron, Tauri and VS Code, which no web page can have. Ollama allows
// them too.
Gate::Gate(const GateOptions& options)
    : hosts_{"localhost", "*.localhost"},
      origins_{"app://*",
               "file://*",
               "tauri://*",
               "http://tauri.localhost",
               "https://tauri.localhost",
               "vscode-webview://*",
               "vscode-file://*"},
      serves_other_machines_(options.serves_other_machines),
      machine_name_(lower_case(machine_name())) {
  for (const std::string& key : options.keys) key_digests_.insert(sha256(key));
  for (const std::string& host : options.hosts) hosts_.insert(without_port(lower_case(host)));
  for (const std::string& origin : options.origins) {
    origins_.insert(lower_case(origin.substr(0, origin.size() - (origin.ends_with('/') ? 1 : 0))));
  }
}

bool Gate::is_listed(const std::string& origin) const {
  return matches_any(origins_, lower_case(origin));
}

// A name that no public site can own, such as host.docker.internal, or a Compose service's.
bool Gate::is_private_name(const std::string& name) const {
  return name.ends_with(".internal") || name.ends_with(".local") || name == machine_name_ ||
         (serves_other_machines_ && name.find('.') == std::string::npos);
}

void Gate::check_site(const HttpRequest& request) const {
  // Against DNS rebinding: another site can point its name at this machine, but not an IP address.
  const std::string host = lower_case(request.header("host").value_or("localhost"));
  const std::string name = without_port(host);
  const std::optional<std::string> origin = request.header("origin");
  const bool is_own_page = origin == "http://" + host || origin == "https://" + host;
  // A neighbour on the network can claim a private name, so that lets in programs but not its
  // pages. A page's GET from its own site has no Origin.
  const bool is_page =
      origin ? is_own_page : request.header("user-agent").value_or("").starts_with("Mozilla/");
  if (!matches_any(hosts_, name) && !is_ip_address(name) && (!is_private_name(name) || is_page)) {
    throw ApiError(403, fmt::format("the Host {} is not allowed; give the server --allow-host with "
                                    "that name",
                                    quote(name)));
  }
  if (origin && !is_own_page && !is_listed(*origin)) {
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
