#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace puna {

// Throws if a stop string is empty, too long or not UTF-8.
void check_stops(const std::vector<std::string>& stops);

// Turns a reply's bytes into valid UTF-8 that ends before the first stop string. It holds back only
// what might still be part of a character or of a stop, so the text is the same however it is cut.
class ReplyStream {
 public:
  explicit ReplyStream(std::vector<std::string> stops);

  // Each returns the text that is now certain.
  std::string push(std::string_view bytes);
  std::string finish();

  bool stopped() const { return !stop_.empty(); }
  const std::string& stop() const { return stop_; }
  // How many of the bytes pushed so far have not been returned.
  size_t withheld() const { return text_.size() + bytes_.size() + dropped_; }

 private:
  void add_character(std::string_view character);
  size_t possible_stop_length() const;

  std::vector<std::string> stops_;  // the longest first
  std::string bytes_;
  std::string text_;
  std::string stop_;  // the stop string that was found
  size_t dropped_ = 0;
};

}  // namespace puna
