#include "weights/hub/http.h"

#include <curl/curl.h>

#include <exception>
#include <utility>

#include "base/text.h"

namespace puna::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxIgnoredBytes = size_t{1} << 20;

class Url {
 public:
  // Sets the URL. A relative reference is resolved against the present one.
  bool go(const std::string& text) {
    return curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  }

  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(url_.get(), part, &text, flags) != CURLUE_OK) return "";
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text;
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

std::string follow(const std::string& base, const std::string& reference) {
  Url url;
  std::string target = url.go(base) && url.go(reference) ? url.get(CURLUPART_URL) : "";
  if (origin_of(target).empty()) {
    fail("{} points to an address that is not HTTP or HTTPS; check HF_ENDPOINT", origin_of(base));
  }
  return target;
}

struct Transfer {
  const Receiver& receive;
  const std::function<void()>& heartbeat;
  Response response;
  size_t ignored_bytes = 0;
  std::exception_ptr error;  // an exception must not cross libcurl

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {  // a proxy's answer, or an interim one, may come first
      response.headers.clear();
      response.status =
          std::strtol(std::string(line.substr(line.find(' ') + 1)).c_str(), nullptr, 10);
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[upper(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
  }

  void take_body(std::string_view bytes) {
    if (response.status == 200 || response.status == 206) {
      receive(response, bytes);
    } else if ((ignored_bytes += bytes.size()) > kMaxIgnoredBytes) {
      fail("{} answered HTTP {} at great length; check HF_ENDPOINT", origin_of(response.url),
           response.status);
    }
  }

  static int beat(void* self, curl_off_t /*size*/, curl_off_t /*done*/, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      if (transfer.heartbeat && !transfer.error) transfer.heartbeat();
      return 0;
    } catch (...) {
      transfer.error = std::current_exception();
      return 1;
    }
  }

  template <void (Transfer::*take)(std::string_view)>
  static size_t callback(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      (transfer.*take)({bytes, count});
      return count;
    } catch (...) {
      transfer.error = std::current_exception();
      return count + 1;
    }
  }
};

// Messages show only the origin, since the rest of an address may hold a signature or a password.
[[noreturn]] void fail_transfer(CURLcode code, const std::string& url) {
  const std::string origin = origin_of(url);
  const char* reason = curl_easy_strerror(code);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      fail("cannot trust {} ({}); set CURL_CA_BUNDLE to a file of certificates that vouch for it",
           origin, reason);
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      throw TransientError(fmt::format(
          "cannot reach {} ({}); check the network, https_proxy and HF_ENDPOINT", origin, reason));
    default: throw TransientError(fmt::format("the connection to {} failed ({})", origin, reason));
  }
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(upper(name));
  return found == headers.end() ? "" : found->second;
}

std::string Response::next_page() const {
  const std::string links = header("Link");
  for (size_t open = links.find('<'); open != std::string_view::npos;) {
    const size_t close = links.find('>', open);
    if (close == std::string_view::npos) break;
    const size_t next = links.find('<', close);
    std::string parameters = upper(links.substr(close, next - close));
    std::erase(parameters, '"');
    if (parameters.find("REL=NEXT") != std::string_view::npos) {
      return follow(url, links.substr(open + 1, close - open - 1));
    }
    open = next;
  }
  return "";
}

std::string origin_of(const std::string& url) {
  Url parts;
  const std::string scheme = parts.go(url) ? parts.get(CURLUPART_SCHEME) : "";
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = parts.get(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return scheme + "://" + parts.get(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const Path& part : Path(path)) {
    const std::unique_ptr<char, void (*)(void*)> text(curl_easy_escape(nullptr, part.c_str(), 0),
                                                      curl_free);
    escaped.append(escaped.empty() ? "" : "/").append(text.get());
  }
  return escaped;
}

Http::Http(Connection settings, std::function<void()> heartbeat)
    : settings_(std::move(settings)),
      heartbeat_(std::move(heartbeat)),
      hub_origin_(origin_of(settings_.endpoint)),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (hub_origin_.empty()) fail("HF_ENDPOINT is not an address like https://huggingface.co");
  if (!curl_) fail("cannot start libcurl");
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "puna");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{settings_.stall_seconds});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{settings_.stall_seconds});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::take_header>);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::take_body>);
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  }
}

Response Http::get(std::string url, uint64_t first_byte, const Receiver& receive) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Response response = get_once(url, first_byte, receive);
    const std::string location = response.header("Location");
    if (response.status / 100 != 3 || location.empty()) return response;
    url = follow(url, location);
  }
  fail("{} redirects more than {} times; check HF_ENDPOINT", origin_of(url), kMaxRedirects);
}

Response Http::get_once(const std::string& url, uint64_t first_byte, const Receiver& receive) {
  const std::string authorization = "Authorization: Bearer " + settings_.token;
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      !settings_.token.empty() && is_hub(url) ? curl_slist_append(nullptr, authorization.c_str())
                                              : nullptr,
      curl_slist_free_all);
  const std::string range = fmt::format("{}-", first_byte);
  Transfer transfer{.receive = receive, .heartbeat = heartbeat_, .response = {.url = url}};

  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_RANGE, first_byte > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::beat);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);  // the callback must not outlive `transfer`

  has_answered_ = has_answered_ || transfer.response.status != 0;
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code != CURLE_OK) fail_transfer(code, url);
  return std::move(transfer.response);
}

}  // namespace puna::hub
