#include "text/chat/reply/reply_stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace puna {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr size_t kMaxStopBytes = 4096;

// How many of the first bytes could begin a character. Unicode replaces such a run with one U+FFFD.
size_t unfinished_length(std::string_view bytes) {
  for (size_t size = std::min<size_t>(3, bytes.size()); size > 0; --size) {
    for (const char* rest : {"\x80\x80\x80", "\xA0\x80\x80"}) {
      if (first_character(std::string(bytes.substr(0, size)) + rest).size > size) return size;
    }
  }
  return 0;
}

}  // namespace

void check_stops(const std::vector<std::string>& stops) {
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      fail("a stop string must have 1 to {} bytes", kMaxStopBytes);
    }
    for (std::string_view rest = stop; !rest.empty();
         rest.remove_prefix(first_character(rest).size)) {
      if (first_character(rest).code < 0) fail("stop string {} is not valid UTF-8", quote(stop));
    }
  }
}

ReplyStream::ReplyStream(std::vector<std::string> stops) : stops_(std::move(stops)) {
  check_stops(stops_);
  std::sort(stops_.begin(), stops_.end(),
            [](const auto& a, const auto& b) { return a.size() > b.size(); });
}

void ReplyStream::add_character(std::string_view character) {
  if (stopped()) {
    dropped_ += character.size();
    return;
  }
  text_ += character;
  for (const std::string& stop : stops_) {
    if (!text_.ends_with(stop)) continue;
    text_.resize(text_.size() - stop.size());
    stop_ = stop;
    dropped_ = stop.size();
    return;
  }
}

size_t ReplyStream::possible_stop_length() const {
  for (std::string_view tail = text_; !tail.empty(); tail.remove_prefix(1)) {
    const auto begins_so = [&](const std::string& stop) { return stop.starts_with(tail); };
    if (std::any_of(stops_.begin(), stops_.end(), begins_so)) return tail.size();
  }
  return 0;
}

std::string ReplyStream::push(std::string_view bytes) {
  bytes_ += bytes;
  std::string_view rest = bytes_;
  while (!rest.empty()) {
    const auto [code, size] = first_character(rest);
    const size_t unfinished = code < 0 ? unfinished_length(rest) : 0;
    if (unfinished == rest.size()) break;
    add_character(code < 0 ? kReplacement : rest.substr(0, size));
    rest.remove_prefix(std::max(size, unfinished));
  }
  bytes_.erase(0, bytes_.size() - rest.size());

  std::string certain = text_.substr(0, text_.size() - (stopped() ? 0 : possible_stop_length()));
  text_.erase(0, certain.size());
  return certain;
}

std::string ReplyStream::finish() {
  if (!std::exchange(bytes_, "").empty()) add_character(kReplacement);
  return std::exchange(text_, "");
}

}  // namespace puna
