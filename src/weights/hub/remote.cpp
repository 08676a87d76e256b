#include "weights/hub/remote.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>
#include <utility>

#include "weights/hub/names.h"

namespace puna::hub {
namespace {

constexpr size_t kMaxAnswerBytes = size_t{64} << 20;
constexpr int kMaxPages = 1000;  // the hub lists 1,000 files on each
constexpr int kMaxRetries = 5;
constexpr int kMaxRetriesUnanswered = 2;  // with no network at all, say so soon
constexpr double kFirstWaitSeconds = 0.25;
constexpr double kLongWaitSeconds = 4;
constexpr uint64_t kMaxWaitSeconds = 300;  // the hub counts requests over five minutes

// The number that follows the first `marker` in `text`.
std::optional<uint64_t> number_after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

uint64_t seconds_to_wait(const Response& response) {
  const std::string limit = response.status == 429 ? response.header("RateLimit") : "";
  return number_after(response.header("Retry-After"), "")
      .value_or(number_after(limit, ";t=").value_or(0));
}

[[noreturn]] void fail_size(const std::string& name, uint64_t size) {
  fail("{} as sent does not have the size of {} bytes that the hub lists; try again later",
       quote(name), size);
}

// Makes `partial` end where the body of `response` begins.
void align_with_response(const Response& response, const std::string& name, uint64_t size,
                         PartialFile& partial) {
  const bool is_range = response.status == 206;
  const std::string range = response.header("Content-Range");
  const auto total =
      is_range ? number_after(range, "/") : number_after(response.header("Content-Length"), "");
  if (total.value_or(size) != size) fail_size(name, size);
  const std::optional<uint64_t> first = is_range ? number_after(range, "bytes ") : 0;
  if (first == partial.size()) return;
  partial.clear();
  if (first != 0) throw TransientError(fmt::format("the wrong part of {} was sent", quote(name)));
}

}  // namespace

Remote::Remote(std::string repo, Events events)
    : repo_(std::move(repo)),
      events_(std::move(events)),
      http_(connection_settings(), events_.heartbeat) {}

std::string Remote::newest_commit() {
  std::string answer;
  get_text(fmt::format("{}/api/models/{}/revision/main", http_.settings().endpoint, repo_), answer);
  return parse_commit(answer);
}

Listing Remote::files(const std::string& commit) {
  Listing listing;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true",
                                http_.settings().endpoint, repo_, commit);
  for (int page = 0; !url.empty(); ++page) {
    if (page == kMaxPages) {
      fail("the files of {} fill more than the limit of {} pages", repo_, page);
    }
    std::string answer;
    url = get_text(url, answer).next_page();
    add_tree_page(answer, listing);
  }
  return listing;
}

void Remote::check_checksum(const std::string& name, const RemoteFile& file) const {
  if (file.checksum.starts_with("***")) fail_gated();  // the hub masks those of a gated repo
  if (!is_checksum(file.checksum)) {
    fail("the hub gave {} as the checksum of {}; check HF_ENDPOINT", quote(file.checksum),
         quote(name));
  }
}

void Remote::download(const std::string& commit, const std::string& name, const RemoteFile& file,
                      PartialFile& partial) {
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", http_.settings().endpoint, repo_,
                                      commit, escape_path(name));
  if (partial.size() > file.size) partial.clear();
  if (partial.size() > 0) {
    notify(events_, fmt::format("resuming {} at byte {}", name, partial.size()));
  }
  // A bad checksum gets a second try, since the bytes that an earlier run left may be at fault.
  for (bool again = true;; again = false) {
    with_retries([&] { get_rest(url, name, file.size, partial); }, &partial);
    if (has_contents(partial.path(), file)) break;
    partial.clear();
    if (!again) {
      std::filesystem::remove(partial.path());
      fail("{} from {} failed its checksum twice and was discarded; try again later", quote(name),
           repo_);
    }
    notify(events_, fmt::format("{} failed its checksum; downloading it again", name));
  }
  if (events_.progress) events_.progress({name, file.size, file.size});
}

Response Remote::get_text(const std::string& url, std::string& text) {
  Response response;
  with_retries([&] {
    text.clear();
    response = http_.get(url, 0, [&](const Response&, std::string_view bytes) {
      if (text.size() + bytes.size() > kMaxAnswerBytes) {
        fail("the hub's answer is over the limit of {} bytes; check HF_ENDPOINT", kMaxAnswerBytes);
      }
      text += bytes;
    });
    check_status(response);
  });
  return response;
}

void Remote::get_rest(const std::string& url, const std::string& name, uint64_t size,
                      PartialFile& partial) {
  if (partial.size() == size) return;
  Progress progress{name, 0, size};
  bool is_aligned = false;
  const auto receive = [&](const Response& response, std::string_view bytes) {
    if (!std::exchange(is_aligned, true)) align_with_response(response, name, size, partial);
    if (bytes.size() > size - partial.size()) {
      partial.clear();
      fail_size(name, size);
    }
    partial.append(bytes);
    progress.done = partial.size();
    if (events_.progress && progress.done < size) events_.progress(progress);
  };
  const Response response = http_.get(url, partial.size(), receive);
  if (response.status == 416) {
    partial.clear();
    throw TransientError(fmt::format("the server would not resume {}", quote(name)));
  }
  if (response.status == 404) {
    fail("the hub lists {} in {}, but does not have it; try again later", quote(name), repo_);
  }
  check_status(response);
  if (partial.size() < size) throw TransientError(fmt::format("{} was cut short", quote(name)));
}

void Remote::with_retries(const std::function<void()>& attempt, const PartialFile* partial) {
  uint64_t furthest = partial != nullptr ? partial->size() : 0;
  for (int retries = 0;; ++retries) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (partial != nullptr && partial->size() > furthest) {
        furthest = partial->size();
        retries = 0;
      }
      const bool answered = http_.has_answered();
      if (retries >= (answered ? kMaxRetries : kMaxRetriesUnanswered) ||
          error.wait_seconds > kMaxWaitSeconds) {
        const char* remedy = furthest > 0 ? "; run again to resume" : "; try again later";
        fail("{}{}", error.what(), answered ? remedy : "");
      }
      const double seconds =
          std::max(kFirstWaitSeconds * (1 << retries), static_cast<double>(error.wait_seconds));
      // A short wait is not announced, so that a failure still takes only a line or two.
      if (seconds >= kLongWaitSeconds) {
        notify(events_, fmt::format("{}; trying again in {} s", error.what(), seconds));
      }
      for (double left = seconds; left > 0; left -= 0.5) {
        if (events_.heartbeat) events_.heartbeat();
        std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.5)));
      }
    }
  }
}

void Remote::check_status(const Response& response) const {
  const long status = response.status;
  if (status == 200 || status == 206) return;
  const std::string code = response.header("X-Error-Code");
  const std::string message = response.header("X-Error-Message");
  const std::string answer = fmt::format("{} answered HTTP {}", origin_of(response.url), status);

  // Off the hub, any failure is retried: a CDN's signed URL may have expired, and we get a new one.
  if (status == 408 || status == 429 || status >= 500 || !http_.is_hub(response.url)) {
    throw TransientError(answer + (status == 429 ? " (too many requests)" : ""),
                         seconds_to_wait(response));
  }
  if (code == "GatedRepo") fail_gated();
  if (code == "RevisionNotFound") fail("{} has no main branch; name another repo", repo_);
  if (message == "Access to this resource is disabled.") {
    fail("{} is disabled on the hub; name another repo", repo_);
  }
  if (message.starts_with("Invalid credentials")) {
    fail("the hub refused your token; set HF_TOKEN to one from huggingface.co/settings/tokens");
  }
  const char* remedy = http_.settings().token.empty() ? "set HF_TOKEN to a token that may read it"
                                                      : "that your HF_TOKEN may read it";
  if (status == 401 || status == 404) {
    fail("{} was not found on the hub, or is private; check the name, and {}", repo_, remedy);
  }
  if (status == 403) {
    fail("the hub denies access to {}, which may be gated or private; check the name, and {}",
         repo_, remedy);
  }
  fail("{} for {}; check HF_ENDPOINT", answer, repo_);
}

void Remote::fail_gated() const {
  fail("{} is gated; accept its terms at https://huggingface.co/{}, {}", repo_, repo_,
       http_.settings().token.empty() ? "then set HF_TOKEN to a token of that account"
                                      : "with the account that your HF_TOKEN belongs to");
}

}  // namespace puna::hub
