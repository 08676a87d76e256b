#include "weights/hub/settings.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "base/error.h"
#include "base/os/system.h"
#include "base/text.h"
#include "base/user_folders.h"

namespace puna::hub {
namespace {

std::string first_set(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (std::string value = environment_value(variable); !value.empty()) return value;
  }
  return "";
}

bool is_true(const std::string& value) {
  const std::string word = upper(value);
  return word == "1" || word == "ON" || word == "YES" || word == "TRUE";
}

Path hub_home() { return cache_folder("HF_HOME", "huggingface"); }

std::string read_token() {
  if (is_true(environment_value("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return "";
  std::string token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::string source = "HF_TOKEN";
  if (trim(token).empty()) {
    const std::string named = environment_value("HF_TOKEN_PATH");
    const Path file = named.empty() ? hub_home() / "token" : expand_path(named);
    if (exists(file)) token = read_text(file);
    source = file;
  }
  token = trim(token);
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c < '\x7F'; })) {
    fail("{} holds more than a token; copy it again from huggingface.co/settings/tokens", source);
  }
  return token;
}

int stall_seconds() {
  const std::string text = environment_value("HF_HUB_DOWNLOAD_TIMEOUT");
  if (text.empty()) return 20;
  int seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds < 1) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT is {}; set it to a whole number of seconds", quote(text));
  }
  return std::min(seconds, 30'000);  // libcurl's limit is 32,767
}

}  // namespace

Path cache_root() {
  const std::string named = first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return named.empty() ? hub_home() / "hub" : expand_path(named);
}

bool is_offline() { return is_true(first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

Connection connection_settings() {
  std::string endpoint = environment_value("HF_ENDPOINT");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .token = read_token(),
          .ca_file = first_set({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}),
          .ca_folder = environment_value("SSL_CERT_DIR"),
          .stall_seconds = stall_seconds()};
}

}  // namespace puna::hub
