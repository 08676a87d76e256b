#pragma once

#include <future>
#include <string>

namespace puna::cli {

// Lives while an input is read. If that takes over a second, as a pipe may, it tells the user what
// the program waits for, once for each run of the program.
class WaitNotice {
 public:
  explicit WaitNotice(const std::string& input_name);
  WaitNotice(const WaitNotice&) = delete;
  WaitNotice& operator=(const WaitNotice&) = delete;
  ~WaitNotice() { done_.set_value(); }

 private:
  std::promise<void> done_;
  std::future<void> timer_;
};

}  // namespace puna::cli
