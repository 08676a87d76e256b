#include "cli/terminal/stage_progress.h"

#include <map>
#include <memory>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "cli/terminal/terminal.h"

namespace puna::cli {
namespace {

class Stages {
 public:
  void operator()(std::string_view stage, double fraction) {
    if (interrupted_) fail("interrupted");
    // Stages may alternate, so each has its own elapsed time.
    const double seconds = seconds_[std::string(stage)] +=
        seconds_since(std::exchange(last_, Clock::now()));
    if (fraction >= 1) return show_status("");
    if (seconds_since(shown_) < (is_terminal(stderr) ? 0.1 : 10) || fraction <= 0) return;
    shown_ = last_;
    const auto left = int64_t(seconds * (1 - fraction) / fraction);
    const std::string figures =
        fmt::format("{:.0f}%, {}:{:02} left", 100 * fraction, left / 60, left % 60);
    if (!is_terminal(stderr)) return note(fmt::format("{}: {}", stage, figures));
    show_status(
        fmt::format("{} [{:20}] {}", stage, std::string(size_t(20 * fraction), '='), figures));
  }

 private:
  const std::atomic<bool>& interrupted_ = catch_interrupts(true);
  std::map<std::string, double> seconds_;
  Clock::time_point last_ = Clock::now();
  Clock::time_point shown_ = last_;
};

}  // namespace

Progress stage_progress() {
  // Copies of a Progress must share one clock.
  return {[stages = std::make_shared<Stages>()](std::string_view stage, double fraction) {
            (*stages)(stage, fraction);
          },
          note};
}

}  // namespace puna::cli
