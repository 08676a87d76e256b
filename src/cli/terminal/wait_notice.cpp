#include "cli/terminal/wait_notice.h"

#include <atomic>

#include "cli/terminal/terminal.h"

namespace puna::cli {

WaitNotice::WaitNotice(const std::string& input_name) {
  static std::atomic<bool> has_told = false;
  if (has_told) return;
  timer_ = std::async(std::launch::async, [input_name, done = done_.get_future()] {
    if (done.wait_for(std::chrono::seconds(1)) == std::future_status::ready) return;
    has_told = true;
    note("Waiting for " + input_name + "..." +
         (input_name == kStandardInput ? " If there is none to give, add < /dev/null." : ""));
  });
}

}  // namespace puna::cli
